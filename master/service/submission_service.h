#pragma once

#include "common/base/reloadable.h"
#include "master/admission/pipeline.h"
#include "master/authz/authorizer.h"
#include "master/authz/storage_quota.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/engine/submission_queue.h"
#include "master/service/router.h"
#include "master/store/contexts.h"
#include "master/store/database.h"

namespace drover::service {

// Accepts new work and its contexts. Work passes through admission, and then the submission queue.
class SubmissionService {
 public:
  SubmissionService(Router& router, const Reloadable<config::MasterConfig>& config,
                    store::Database& database, store::ContextPins& pins, engine::Engine& engine,
                    engine::SubmissionQueue& submissions, const authz::Authorizer& authorizer,
                    authz::StorageQuota& quota, const admission::Pipeline& pipeline);

  void Apply(const Caller& caller, const v1::ApplyRequest& request,
             engine::SubmissionQueue::Reply reply);
  void Launch(const Caller& caller, const v1::LaunchRequest& request,
              engine::SubmissionQueue::Reply reply);
  absl::StatusOr<v1::UploadContextResponse> UploadContext(const Caller& caller,
                                                          const ByteSource& source);
  void SubmitJob(const Caller& caller, const v1::SubmitJobRequest& request,
                 engine::SubmissionQueue::Reply reply);

 private:
  // Builds a submission, has `admit` add its items, and queues it.
  void Submit(const Caller& caller, const std::string& idempotency_key, bool dry_run,
              absl::FunctionRef<absl::Status(core::Submission&)> admit,
              engine::SubmissionQueue::Reply reply);

  absl::Status AddJobs(const auth::Caller& caller, core::Submission::Jobs jobs,
                       core::Submission& submission, bool is_rerun = false);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  store::ContextPins& pins_;
  engine::Engine& engine_;
  engine::SubmissionQueue& submissions_;
  const authz::Authorizer& authorizer_;
  authz::StorageQuota& quota_;
  const admission::Pipeline& pipeline_;
};

}  // namespace drover::service
