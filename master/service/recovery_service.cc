#include "master/service/recovery_service.h"

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/thread_pool.h"
#include "master/core/jobs/first_to_stop.h"
#include "master/store/checkpoints.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

constexpr int kConcurrentInspections = 32;
// All tasks' texts together must fit into one response.
constexpr size_t kMaxStacksBytes = 3 * limits::kMiB;

}  // namespace

RecoveryService::RecoveryService(Router& router, store::Database& database,
                                 auth::Directory& directory, engine::Engine& engine,
                                 backends::AgentSessions& agents,
                                 const backends::CommandDispatcher& dispatcher,
                                 const authz::Authorizer& authorizer, authz::StorageQuota& quota,
                                 const admission::Pipeline& pipeline)
    : database_(database),
      directory_(directory),
      engine_(engine),
      agents_(agents),
      dispatcher_(dispatcher),
      authorizer_(authorizer),
      quota_(quota),
      pipeline_(pipeline) {
  router.Add(*this, &RecoveryService::GetStacks);
  router.Add(*this, &RecoveryService::ContinueJob);
}

absl::StatusOr<v1::Inspection> RecoveryService::Inspect(const v1::Attempt& attempt) const {
  ASSIGN_OR_RETURN(const SessionId session, dispatcher_.SessionOf(attempt.agent()));
  const std::string id = RandomHex(16);
  v1::MasterMessage message;
  message.mutable_inspect()->set_id(id);
  message.mutable_inspect()->set_attempt_id(attempt.id());
  std::string answer;
  RETURN_IF_ERROR(
      agents_.Ask(session, id, std::move(message), absl::Seconds(15), [&](absl::string_view data) {
        absl::StrAppend(&answer, data);
        return answer.size() <= limits::kMiB ? absl::OkStatus() : Invalid("its answer is too long");
      }));
  v1::Inspection inspection;
  if (!inspection.ParseFromString(answer)) return Invalid("its answer cannot be read");
  return inspection;
}

absl::StatusOr<v1::GetStacksResponse> RecoveryService::GetStacks(
    const Caller& /*caller*/, const v1::GetStacksRequest& request) {
  const JobId id{request.job_id()};
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, store::ReadJob(database_, id));
  std::map<int, const v1::Attempt*> running;
  for (const v1::Attempt& attempt : found.attempts()) {
    if (!attempt.has_end_time() && !attempt.agent().empty()) running[attempt.rank()] = &attempt;
  }
  if (running.empty())
    return absl::FailedPreconditionError(
        Reference(id).ToString() +
        " has no running task; if it was stopped for a stall, the stacks are in its log");
  std::map<int, absl::StatusOr<v1::Inspection>> inspections;
  {
    ThreadPool pool(std::min(static_cast<int>(running.size()), kConcurrentInspections));
    for (const auto& [rank, attempt] : running)
      pool.Run(
          [this, attempt = attempt, &result = inspections[rank]] { result = Inspect(*attempt); });
  }
  v1::GetStacksResponse response;
  std::vector<core::TaskLiveness> tasks;
  for (const auto& [rank, inspection] : inspections) {
    v1::GetStacksResponse::Entry& entry = *response.add_tasks();
    entry.set_rank(rank);
    entry.set_agent(running[rank]->agent());
    const std::string text = inspection.ok() ? inspection->text() : MessageOf(inspection.status());
    entry.set_text(ToText(text.substr(0, kMaxStacksBytes / running.size())));
    if (inspection.ok()) tasks.push_back({rank, entry.agent(), inspection->liveness()});
  }
  if (const auto first = core::FindFirstToStop(tasks)) response.set_summary(first->description);
  return response;
}

absl::StatusOr<v1::SubmitResponse> RecoveryService::ContinueJob(
    const Caller& caller, const v1::ContinueJobRequest& request) {
  const JobId id{request.id()};
  const std::string reference = Reference(id).ToString();
  const auto lock = engine_.LockFinishedWork();
  ASSIGN_OR_RETURN(v1::GetJobResponse found, store::ReadJob(database_, id));
  v1::Job& job = *found.mutable_job();
  if (job.has_trial())
    return Invalid(reference, " is a trial; continue experiment/", job.trial().experiment_id());
  if (found.spec().has_origin()) return Invalid(reference, " is from a manifest; apply that again");
  if (!IsFinished(job.phase()) || job.lingering())
    return absl::FailedPreconditionError(reference +
                                         " has not finished; if it is paused, resume it");
  if (!job.has_start_time() && !found.spec().after().empty())
    return absl::FailedPreconditionError(reference +
                                         " ended before what it waited for; use drover rerun");
  if (!directory_.RightsOf(job.owner()))
    return absl::FailedPreconditionError("its owner is disabled");
  RETURN_IF_ERROR(quota_.Reserve(job.owner(), 0));
  RETURN_IF_ERROR(authorizer_.CheckPoolBinding(job.workspace(), job.pool()));
  v1::JobSpec checked = found.spec();
  checked.set_priority(job.priority());
  RETURN_IF_ERROR(pipeline_.AdmitAgain(caller, job.owner(), checked, nullptr));
  // The checkpoint that it last reported may have been deleted.
  const absl::StatusOr<v1::Checkpoint> latest = store::ReadLatestCheckpoint(database_, id);
  if (!latest.ok() && !absl::IsNotFound(latest.status())) return latest.status();
  job.clear_latest_checkpoint();
  if (latest.ok()) *job.mutable_latest_checkpoint() = latest->location();
  caller.audit->entry.set_detail(reference);
  return engine_.Change<v1::SubmitResponse>(
      caller.audit, [found = std::move(found), user = caller.name](core::Core& core) {
        return core.ContinueJob(found.job(), found.spec(), user);
      });
}

}  // namespace drover::service
