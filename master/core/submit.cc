#include "master/core/submit.h"

#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/status.h"
#include "master/core/dependencies.h"
#include "master/core/experiments.h"
#include "master/core/gang.h"
#include "master/core/jobs.h"
#include "master/core/queues.h"

namespace drover::core {
namespace {

// Checks a spec against its pool as that is now, and gives it the pool's defaults.
absl::Status Admit(State& state, v1::JobSpec& spec, const std::string& owner, Warnings& warnings) {
  ASSIGN_OR_RETURN(Pool * pool, FindPool(state, spec.pool()));
  WarnOfIdleClaims(*pool, spec.priority() != 0, spec.weight() != 0 && spec.weight() != 1, warnings);
  if (spec.priority() == 0) spec.set_priority(pool->settings.default_priority);
  if (spec.weight() == 0) spec.set_weight(1);
  if (spec.queue().empty()) spec.set_queue(scheduler::kDefaultQueue);
  return CheckHome(state, *pool, spec.queue(), owner, spec, warnings);
}

void CreateJobs(State& state, const Submission::Jobs& jobs, const std::string& owner,
                const References& waits_for, v1::SubmitResponse& response) {
  SharedSpec& spec = state.Share(jobs.spec);
  for (int index = 0; index < std::max(jobs.array_size, 1); ++index) {
    LiveJob& job =
        CreateJob(state, spec, {owner, jobs.spec.pool(), jobs.spec.queue()}, nullptr, waits_for);
    if (jobs.array_size > 0) job.record.set_array_index(index);
    response.add_references(Reference(job.id()).ToString());
  }
}

}  // namespace

absl::StatusOr<v1::SubmitResponse> Accept(State& state, Submission submission) {
  v1::SubmitResponse response;
  for (std::string& warning : submission.warnings) response.add_warnings(std::move(warning));
  size_t live_jobs = state.jobs.size();
  std::vector<References> waits_for;
  for (Submission::Item& item : submission.items) {
    auto* jobs = std::get_if<Submission::Jobs>(&item);
    live_jobs += jobs != nullptr ? std::max(jobs->array_size, 1) : 1;
    v1::JobSpec& spec =
        jobs != nullptr ? jobs->spec : *std::get<v1::ExperimentSpec>(item).mutable_trial();
    RETURN_IF_ERROR(Admit(state, spec, submission.owner, *response.mutable_warnings()));
    ASSIGN_OR_RETURN(waits_for.emplace_back(), OpenDependencies(state, spec, submission.finished));
  }
  if (live_jobs > limits::kLiveJobs) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the cluster is at its limit of ", limits::kLiveJobs, " unfinished jobs"));
  }

  for (size_t i = 0; i < submission.items.size(); ++i) {
    Submission::Item& item = submission.items[i];
    if (const auto* jobs = std::get_if<Submission::Jobs>(&item)) {
      CreateJobs(state, *jobs, submission.owner, waits_for[i], response);
    } else {
      const LiveExperiment& experiment = CreateExperiment(
          state, std::get<v1::ExperimentSpec>(std::move(item)), submission.owner, waits_for[i]);
      response.add_references(Reference(experiment.id()).ToString());
    }
  }
  if (!submission.idempotency_key.empty()) {
    state.effects.changes.receipts[{submission.owner, submission.idempotency_key}] = response;
  }
  return response;
}

absl::Status CheckHome(const State& state, Pool& pool, const std::string& queue,
                       const std::string& owner, const v1::JobSpec& spec, Warnings& warnings) {
  RETURN_IF_ERROR(CheckOpen(pool, queue));
  for (const scheduler::Demand& demand : MinimumDemands(spec)) {
    const std::optional<std::string> cause = pool.scheduler.NeverFits(demand, queue, owner);
    if (!cause) continue;
    const std::string problem =
        absl::StrCat("it cannot run in pool ", pool.settings.name, ": ", *cause);
    // A pool without agents gives nothing to judge by: they may just be starting.
    if (state.launch_error && pool.scheduler.node_count() > 0) {
      return absl::FailedPreconditionError(
          problem + " (with launch_error: false in the master's settings, it would be queued)");
    }
    warnings.Add(absl::StrCat("warning: ", problem, "; it waits until that changes"));
  }
  return absl::OkStatus();
}

void WarnOfIdleClaims(const Pool& pool, bool has_priority, bool has_weight, Warnings& warnings) {
  const scheduler::Policy policy = pool.settings.scheduler.policy;
  const auto warn = [&](const char* what) {
    warnings.Add(absl::StrCat("warning: ", what, " has no effect in pool ", pool.settings.name,
                              ", whose scheduler is ", PolicyName(policy)));
  };
  if (has_priority && policy != scheduler::Policy::kPriority) warn("priority");
  if (has_weight && policy != scheduler::Policy::kFairShare) warn("weight");
}

const char* PolicyName(scheduler::Policy policy) {
  return scheduler::kPolicyNames.at(static_cast<size_t>(policy));
}

}  // namespace drover::core
