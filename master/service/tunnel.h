#pragma once

#include "common/duplex.h"
#include "master/service/service.h"

namespace drover::service {

// Where a request leads.
struct Destination {
  SessionId session{};
  v1::OpenTunnel request;
};
absl::StatusOr<Destination> FindDestination(const Parts& parts, const v1::GetJobResponse& found,
                                            const v1::AttachRequest& to);

// One call of Attach, or one request to an endpoint. Not thread-safe.
class Tunnel {
 public:
  // With a `place` in the credentials, it reaches only endpoints, and is not audited.
  Tunnel(Service& service, const auth::Credentials& credentials, v1::AttachRequest to);
  Tunnel(const Tunnel&) = delete;
  Tunnel& operator=(const Tunnel&) = delete;

  // These three follow each other, as long as they succeed. Only the first is quick.
  absl::Status Admit();
  absl::Status Open();
  // Also ends when the caller's rights change.
  void Relay(Duplex& client);

  // After Admit: whether it leads to an endpoint that does not speak HTTP.
  bool tcp() const { return tcp_; }
  const std::string& user() const { return call_.caller().name; }

 private:
  absl::Status Prepare();
  bool MayGoOn();

  Service& service_;
  const v1::AttachRequest to_;
  Call call_;
  Destination destination_;
  bool tcp_ = false;
  Allowance::Hold hold_;
  std::mutex mutex_;
  Duplex* client_ = nullptr;
  int seconds_deserted_ = 0;
  // Last, since it calls MayGoOn for as long as it lives.
  std::shared_ptr<Duplex> task_;
};

}  // namespace drover::service
