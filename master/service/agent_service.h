#pragma once

#include "common/base/reloadable.h"
#include "common/os/context_cache.h"
#include "master/auth/authenticator.h"
#include "master/auth/certificates.h"
#include "master/auth/directory.h"
#include "master/authz/audit_log.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/backends/agents/pod_host.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"
#include "master/telemetry/metrics_exporter.h"
#include "master/telemetry/report_ingester.h"

namespace drover::service {

// What the master does for agents. Thread-safe.
class AgentService {
 public:
  AgentService(const Reloadable<config::MasterConfig>& config,
               const Reloadable<auth::Certificates>& certificates, store::Database& database,
               auth::Directory& directory, auth::Authenticator& authenticator,
               engine::Engine& engine, backends::AgentSessions& agents,
               telemetry::ReportIngester& ingester, telemetry::MetricsExporter& metrics,
               authz::AuditLog& audit, std::vector<std::unique_ptr<backends::PodHost>> hosts);

  // For every call but Certify. With `claimed`, also whether it may be that agent.
  absl::Status Authenticate(const char* method, const auth::Credentials& credentials,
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
  void DisconnectRevoked();
  // Ends them all, so that the agents look for another master.
  void DisconnectAll(const absl::Status& reason);

  absl::StatusOr<v1::CertifyResponse> Certify(const auth::Credentials& credentials,
                                              const v1::CertifyRequest& request);
  absl::Status FetchContext(const std::string& digest, const ByteSink& sink);
  bool AnswerStorage(v1::StorageReply reply);
  void HoldTunnel(const std::string& id, Duplex& agent) const { agents_.HoldTunnel(id, agent); }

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
                      const std::string& key_digest, const store::AuditHandle& audit);
  void Audit(const char* method, const auth::Credentials& credentials, const std::string& agent,
             const absl::Status& outcome);
  std::map<SessionId, Peer> Peers();

  const Reloadable<config::MasterConfig>& config_;
  const Reloadable<auth::Certificates>& certificates_;
  store::Database& database_;
  auth::Directory& directory_;
  auth::Authenticator& authenticator_;
  engine::Engine& engine_;
  backends::AgentSessions& agents_;
  telemetry::ReportIngester& ingester_;
  telemetry::MetricsExporter& metrics_;
  authz::AuditLog& audit_;

  const std::vector<std::unique_ptr<backends::PodHost>> hosts_;
  ContextCache contexts_;
  std::mutex mutex_;
  std::map<SessionId, Peer> peers_;
};

}  // namespace drover::service
