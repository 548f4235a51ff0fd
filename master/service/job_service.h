#pragma once

#include "common/model/object_key.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/background/job_deleter.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Reads and controls jobs. Control, Update, Move and Explain take experiments too.
class JobService {
 public:
  JobService(Router& router, store::Database& database, engine::Engine& engine,
             backends::AgentSessions& agents, const backends::CommandDispatcher& dispatcher,
             background::JobDeleter& deleter);

  absl::StatusOr<v1::GetJobResponse> GetJob(const Caller& caller, const v1::GetJobRequest& request);
  absl::StatusOr<v1::ListJobsResponse> ListJobs(const Caller& caller,
                                                const v1::ListJobsRequest& request);
  absl::StatusOr<v1::ListHistoryResponse> ListHistory(const Caller& caller,
                                                      const v1::ListHistoryRequest& request);
  absl::StatusOr<v1::ControlResponse> Control(const Caller& caller,
                                              const v1::ControlRequest& request);
  absl::StatusOr<v1::UpdateResponse> Update(const Caller& caller, const v1::UpdateRequest& request);
  absl::StatusOr<v1::UpdateResponse> Move(const Caller& caller, const v1::MoveRequest& request);
  absl::StatusOr<v1::ExplainResponse> Explain(const Caller& caller,
                                              const v1::ExplainRequest& request);
  absl::StatusOr<v1::Done> DeleteJob(const Caller& caller, const v1::DeleteJobRequest& request);
  absl::StatusOr<v1::Done> Report(const Caller& caller, const v1::ReportRequest& request);

 private:
  absl::StatusOr<v1::UpdateResponse> ChangeLive(
      const Caller& caller, Reference target,
      std::function<absl::StatusOr<v1::UpdateResponse>(core::Core&)> change);
  absl::StatusOr<v1::ControlResponse> ControlCron(const Caller& caller, const ObjectKey& key,
                                                  v1::Action action);

  store::Database& database_;
  engine::Engine& engine_;
  backends::AgentSessions& agents_;
  const backends::CommandDispatcher& dispatcher_;
  background::JobDeleter& deleter_;
};

}  // namespace drover::service
