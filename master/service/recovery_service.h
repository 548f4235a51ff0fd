#pragma once
#include "master/admission/pipeline.h"
#include "master/authz/authorizer.h"
#include "master/authz/storage_quota.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Looks into jobs that hang, and continues those that have ended too soon.
class RecoveryService {
 public:
  RecoveryService(Router& router, store::Database& database, auth::Directory& directory,
                  engine::Engine& engine, backends::AgentSessions& agents,
                  const backends::CommandDispatcher& dispatcher,
                  const authz::Authorizer& authorizer, authz::StorageQuota& quota,
                  const admission::Pipeline& pipeline);

  absl::StatusOr<v1::GetStacksResponse> GetStacks(const Caller& caller,
                                                  const v1::GetStacksRequest& request);
  absl::StatusOr<v1::SubmitResponse> ContinueJob(const Caller& caller,
                                                 const v1::ContinueJobRequest& request);

 private:
  absl::StatusOr<v1::Inspection> Inspect(const v1::Attempt& attempt) const;

  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;
  backends::AgentSessions& agents_;
  const backends::CommandDispatcher& dispatcher_;
  const authz::Authorizer& authorizer_;
  authz::StorageQuota& quota_;
  const admission::Pipeline& pipeline_;
};

}  // namespace drover::service
