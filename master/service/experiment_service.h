#pragma once

#include "master/admission/pipeline.h"
#include "master/auth/directory.h"
#include "master/authz/authorizer.h"
#include "master/authz/storage_quota.h"
#include "master/background/job_deleter.h"
#include "master/background/storage_collector.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Reads, edits, continues and deletes experiments.
class ExperimentService {
 public:
  ExperimentService(Router& router, store::Database& database, auth::Directory& directory,
                    engine::Engine& engine, const authz::Authorizer& authorizer,
                    authz::StorageQuota& quota, const admission::Pipeline& pipeline,
                    background::StorageCollector& storage_collector,
                    background::JobDeleter& deleter);

  absl::StatusOr<v1::GetExperimentResponse> GetExperiment(const Caller& caller,
                                                          const v1::GetExperimentRequest& request);
  absl::StatusOr<v1::ListExperimentsResponse> ListExperiments(
      const Caller& caller, const v1::ListExperimentsRequest& request);
  absl::StatusOr<v1::Done> EditExperiment(const Caller& caller,
                                          const v1::EditExperimentRequest& request);
  absl::StatusOr<v1::Done> DeleteExperiment(const Caller& caller,
                                            const v1::DeleteExperimentRequest& request);
  void ContinueExperiment(const Caller& caller, const v1::ContinueExperimentRequest& request,
                          engine::SubmissionQueue::Reply reply);

 private:
  absl::StatusOr<v1::SubmitResponse> Reopen(const Caller& caller,
                                            const v1::ContinueExperimentRequest& request);

  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;
  const authz::Authorizer& authorizer_;
  authz::StorageQuota& quota_;
  const admission::Pipeline& pipeline_;
  background::StorageCollector& storage_collector_;
  background::JobDeleter& deleter_;
};

}  // namespace drover::service
