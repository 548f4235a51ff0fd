#pragma once

#include "common/context_cache.h"
#include "master/backends/pod_host.h"
#include "master/service/parts.h"

namespace drover::service {

// What the master does for agents. Thread-safe.
class AgentService {
 public:
  AgentService(const Parts& parts, std::vector<std::unique_ptr<backends::PodHost>> hosts);

  // For every call but Certify. With `claimed`, also whether it may be that agent.
  absl::Status Admit(const char* method, const auth::Credentials& credentials,
                     const v1::AgentInfo* claimed = nullptr);

  // A session begins with a Hello that was admitted, and Leave must follow. If the core refuses the
  // agent, the session is closed. These do not block.
  SessionId Join(std::shared_ptr<backends::Session> session, const auth::Credentials& credentials,
                 v1::Hello hello);
  void Report(SessionId session, const std::string& agent, v1::Report report);
  void Health(SessionId session, v1::Health health);
  void Readings(SessionId session, const std::string& agent, v1::Readings readings);
  void Leave(SessionId session, const std::string& agent);

  // Ends the sessions whose credentials no longer hold.
  void DismissRevoked();
  // Ends them all, so that the agents look for another master.
  void DismissAll(const absl::Status& reason);

  absl::StatusOr<v1::CertifyResponse> Certify(const auth::Credentials& credentials,
                                              const v1::CertifyRequest& request);
  absl::Status FetchContext(const std::string& digest, const ByteSink& sink);
  bool AnswerStorage(v1::StorageReply reply);
  void HoldTunnel(const std::string& id, Duplex& agent) const {
    parts_.agents.HoldTunnel(id, agent);
  }

 private:
  struct Peer {
    auth::Credentials credentials;
    // Only its name and pool.
    v1::AgentInfo info;
    // For an agent in a pod.
    backends::PodHost* host = nullptr;
  };

  // Returns the host of an agent in a pod, and null for any other.
  absl::StatusOr<backends::PodHost*> Check(const auth::Credentials& credentials,
                                           const v1::AgentInfo* claimed) const;
  backends::PodHost* HostOf(SessionId session);
  absl::Status Enroll(const auth::Credentials& credentials, const v1::CertifyRequest& request,
                      const std::string& key_digest);
  void Audit(const char* method, const auth::Credentials& credentials, const std::string& agent,
             const absl::Status& outcome);
  std::map<SessionId, Peer> Peers();

  Parts parts_;
  const std::vector<std::unique_ptr<backends::PodHost>> hosts_;
  ContextCache contexts_;
  std::mutex mutex_;
  std::map<SessionId, Peer> peers_;
};

}  // namespace drover::service
