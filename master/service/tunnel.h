#pragma once

#include "common/net/duplex.h"
#include "master/authz/interceptor.h"
#include "master/backends/agents/command_dispatcher.h"

namespace drover::service {

// Where a request leads.
struct Destination {
  SessionId session{};
  v1::OpenTunnel request;
};

absl::StatusOr<Destination> FindDestination(const backends::CommandDispatcher& dispatcher,
                                            const v1::GetJobResponse& found,
                                            const v1::AttachRequest& to);

// One call of Attach, or one request to an endpoint. Not thread-safe.
class Tunnel {
 public:
  // With a `place` in the credentials, it reaches only endpoints, and is not audited.
  Tunnel(const authz::Interceptor& interceptor, store::Database& database,
         backends::AgentSessions& agents, const backends::CommandDispatcher& dispatcher,
         const auth::Credentials& credentials, v1::AttachRequest to);
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;

  // These three follow each other, as long as they succeed. Only the first is quick.
  absl::Status Authorize();
  absl::Status Open();
  // Also ends when the caller's rights change.
  void Relay(Duplex& client);

  // After Authorize: whether it leads to an endpoint that does not speak HTTP.
  bool tcp() const { return tcp_; }
  const std::string& user() const { return call_.caller().name; }

 private:
  absl::Status Prepare();
  bool MayContinue();

  authz::CallLimits& call_limits_;
  store::Database& database_;
  backends::AgentSessions& agents_;
  const backends::CommandDispatcher& dispatcher_;
  const v1::AttachRequest to_;
  authz::Call call_;
  Destination destination_;
  bool tcp_ = false;
  authz::ConcurrencyLimiter::Permit permit_;
  std::mutex mutex_;
  Duplex* client_ = nullptr;
  int seconds_without_client_ = 0;
  // Last, since it calls MayContinue for as long as it lives.
  std::shared_ptr<Duplex> task_;
};

}  // namespace drover::service
