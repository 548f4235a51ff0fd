#include "master/core/submit.h"

#include <absl/strings/str_cat.h>

#include "common/limits.h"
#include "common/status.h"
#include "common/text.h"
#include "master/core/experiments.h"
#include "master/core/gang.h"
#include "master/core/jobs.h"

namespace drover::core {
namespace {

// Checks a spec against its pool as that is now, and gives it the pool's default claim.
absl::Status Admit(State& state, v1::JobSpec& spec, v1::SubmitResponse& response) {
  const auto found = state.pools.find(spec.pool());
  if (found == state.pools.end())
    return absl::NotFoundError("there is no pool " + Quote(spec.pool()));
  Pool& pool = found->second;
  for (std::string& warning :
       IdleClaims(pool, spec.priority() != 0, spec.weight() != 0 && spec.weight() != 1)) {
    response.add_warnings(std::move(warning));
  }
  if (spec.priority() == 0) spec.set_priority(pool.settings.default_priority);
  if (spec.weight() == 0) spec.set_weight(1);

  for (const scheduler::Demand& demand : MinimumDemands(spec)) {
    const std::optional<std::string> cause = pool.scheduler.NeverFits(demand);
    if (!cause) continue;
    const std::string problem = absl::StrCat("it cannot run in pool ", spec.pool(), ": ", *cause);
    // A pool without agents gives nothing to judge by: they may just be starting.
    if (state.launch_error && !pool.scheduler.nodes().nodes().empty()) {
      return absl::FailedPreconditionError(
          problem + " (with launch_error: false in the master's settings, it would be queued)");
    }
    response.add_warnings(absl::StrCat("warning: ", problem, "; it waits until that changes"));
  }
  return absl::OkStatus();
}

void CreateJobs(State& state, const Submission::Jobs& jobs, const std::string& owner,
                v1::SubmitResponse& response) {
  SharedSpec& spec = state.Share(jobs.spec);
  for (int index = 0; index < std::max(jobs.array_size, 1); ++index) {
    LiveJob& job = CreateJob(state, spec, owner, nullptr);
    if (jobs.array_size > 0) job.record.set_array_index(index);
    response.add_references(Reference(job.id()).ToString());
  }
}

}  // namespace

absl::StatusOr<v1::SubmitResponse> Accept(State& state, Submission submission) {
  v1::SubmitResponse response;
  for (std::string& warning : submission.warnings) response.add_warnings(std::move(warning));
  size_t live_jobs = state.jobs.size();
  for (Submission::Item& item : submission.items) {
    auto* jobs = std::get_if<Submission::Jobs>(&item);
    live_jobs += jobs != nullptr ? std::max(jobs->array_size, 1) : 1;
    RETURN_IF_ERROR(Admit(
        state, jobs != nullptr ? jobs->spec : *std::get<v1::ExperimentSpec>(item).mutable_trial(),
        response));
  }
  if (live_jobs > limits::kLiveJobs) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the cluster is at its limit of ", limits::kLiveJobs, " unfinished jobs"));
  }

  for (Submission::Item& item : submission.items) {
    if (const auto* jobs = std::get_if<Submission::Jobs>(&item)) {
      CreateJobs(state, *jobs, submission.owner, response);
    } else {
      const LiveExperiment& experiment =
          CreateExperiment(state, std::get<v1::ExperimentSpec>(std::move(item)), submission.owner);
      response.add_references(Reference(experiment.id()).ToString());
    }
  }
  if (!submission.idempotency_key.empty()) {
    state.effects.changes.receipts[{submission.owner, submission.idempotency_key}] = response;
  }
  return response;
}

std::vector<std::string> IdleClaims(const Pool& pool, bool has_priority, bool has_weight) {
  const scheduler::Policy policy = pool.settings.scheduler.policy;
  std::vector<std::string> warnings;
  const auto warn = [&](const char* what) {
    warnings.push_back(absl::StrCat("warning: ", what, " has no effect in pool ",
                                    pool.settings.name, ", whose scheduler is ",
                                    PolicyName(policy)));
  };
  if (has_priority && policy != scheduler::Policy::kPriority) warn("priority");
  if (has_weight && policy != scheduler::Policy::kFairShare) warn("weight");
  return warnings;
}

const char* PolicyName(scheduler::Policy policy) {
  if (policy == scheduler::Policy::kFairShare) return "fair_share";
  return policy == scheduler::Policy::kPriority ? "priority" : "round_robin";
}

}  // namespace drover::core
