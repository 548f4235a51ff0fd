#pragma once

#include "common/base/reloadable.h"
#include "common/os/context_cache.h"
#include "master/auth/authenticator.h"
#include "master/auth/certificates.h"
#include "master/auth/directory.h"
#include "master/authz/audit_log.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/backends/agents/pod_host.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"
#include "master/telemetry/metrics_exporter.h"
#include "master/telemetry/report_ingester.h"

namespace drover::service {

// Handles the calls and sessions of agents. Thread-safe.
class AgentService {
 public:
  AgentService(const Reloadable<config::MasterConfig>& config,
               const Reloadable<auth::Certificates>& certificates, store::Database& database,
               auth::Directory& directory, auth::Authenticator& authenticator,
               engine::Engine& engine, backends::AgentSessions& agents,
               telemetry::ReportIngester& ingester, telemetry::MetricsExporter& metrics,
               authz::AuditLog& audit, telemetry::ChangeNotifier& notifier,
               const backends::CommandDispatcher& dispatcher, std::string cluster_id,
               std::vector<std::unique_ptr<backends::PodHost>> hosts);

  // Authenticates any agent's call except Certify, and audits a refusal. With `claimed`, also
  // checks that the credentials allow that name and pool.
  absl::Status Authenticate(const char* method, const auth::Credentials& credentials,
                            const v1::AgentInfo* claimed = nullptr);

  // Join starts a session for an authenticated Hello, and Leave must follow. If the core refuses
  // the agent, the session is closed. These five methods do not block.
  SessionId Join(std::shared_ptr<backends::Session> session, const auth::Credentials& credentials,
                 v1::Hello hello);
  void Report(SessionId session, const std::string& agent, v1::Report report);
  void Health(SessionId session, v1::Health health);
  void Readings(SessionId session, const std::string& agent, v1::Readings readings);
  void ActiveJobs(const v1::ActiveJobs& active);
  void Leave(SessionId session, const std::string& agent);

  // Closes the sessions whose credentials are no longer valid.
  void DisconnectRevoked();
  // Closes all sessions, so that the agents look for another master.
  void DisconnectAll(const absl::Status& reason);

  absl::StatusOr<v1::CertifyResponse> Certify(const auth::Credentials& credentials,
                                              const v1::CertifyRequest& request);
  absl::Status FetchContext(const std::string& digest, const ByteSink& sink);
  absl::StatusOr<v1::LocateInputResponse> LocateInput(const v1::LocateInputRequest& request);
  bool AnswerStorage(v1::StorageReply reply);
  void HoldTunnel(const std::string& id, Duplex& agent) const { agents_.HoldTunnel(id, agent); }

 private:
  struct Peer {
    auth::Credentials credentials;
    // Only the name and the pool are set.
    v1::AgentInfo info;
    // Set for an agent in a Kubernetes pod.
    backends::PodHost* host = nullptr;
  };

  // Checks the credentials. Returns the host of an agent in a pod, and null for any other agent.
  absl::StatusOr<backends::PodHost*> CheckCredentials(const auth::Credentials& credentials,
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
  telemetry::ChangeNotifier& notifier_;
  const backends::CommandDispatcher& dispatcher_;
  const std::string cluster_id_;

  const std::vector<std::unique_ptr<backends::PodHost>> hosts_;
  ContextCache contexts_;
  std::mutex mutex_;
  std::map<SessionId, Peer> peers_;
};

}  // namespace drover::service
