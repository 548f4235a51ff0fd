#pragma once

#include "common/base/reloadable.h"
#include "common/model/findings.h"
#include "master/auth/certificates.h"
#include "master/auth/directory.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/telemetry/log_buffer.h"

namespace drover::service {

// Checks the master's certificates and settings. It works on a master that is not the leader.
void CheckMasterSettings(const config::MasterConfig& config, const auth::Certificates& certificates,
                         Checklist& list);

// Serves what an admin needs to find a fault: drover doctor, the settings, the master's log and the
// audit log.
class DiagnosticsService {
 public:
  DiagnosticsService(Router& router, const Reloadable<config::MasterConfig>& config,
                     const Reloadable<auth::Certificates>& certificates, store::Database& database,
                     auth::Directory& directory, engine::Engine& engine,
                     backends::AgentSessions& agents, telemetry::LogBuffer& log_buffer);

  absl::StatusOr<v1::Settings> GetSettings(const Caller& caller,
                                           const v1::GetSettingsRequest& request);
  absl::StatusOr<v1::Done> SetLogLevel(const Caller& caller, const v1::SetLogLevelRequest& request);
  absl::StatusOr<v1::Journal> ListJournal(const Caller& caller,
                                          const v1::ListJournalRequest& request);
  absl::StatusOr<v1::Findings> Diagnose(const Caller& caller, const v1::DiagnoseRequest& request);
  absl::StatusOr<v1::ListAuditResponse> ListAudit(const Caller& caller,
                                                  const v1::ListAuditRequest& request);

 private:
  const Reloadable<config::MasterConfig>& config_;
  const Reloadable<auth::Certificates>& certificates_;
  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;
  backends::AgentSessions& agents_;
  telemetry::LogBuffer& log_buffer_;
};

}  // namespace drover::service
