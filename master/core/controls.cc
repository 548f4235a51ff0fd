#include "master/core/controls.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "master/core/experiments/experiments.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/policies.h"
#include "master/core/queues/queues.h"
#include "master/core/submit.h"

namespace drover::core {
namespace {

absl::Status RestartOrComplete(State& state, LiveExperiment& experiment,
                               const v1::ControlRequest& request, const std::string& user) {
  if (request.action() != v1::ACTION_COMPLETE || !experiment.searcher.is_external())
    return Invalid("only a job can be restarted or completed");
  experiment.record->set_trials_planned(experiment.record->trials_created());
  if (experiment.record->trials_created() == 0)
    Advance(state, experiment, Trigger::kComplete, "completed by " + user);
  state.Touch(experiment);
  return absl::OkStatus();
}

absl::Status RestartOrComplete(State& state, LiveJob& job, const v1::ControlRequest& request,
                               const std::string& user) {
  const v1::Action action = request.action();
  JobEvent job_event = {v1::EVENT_UNSPECIFIED,
                        (action == v1::ACTION_COMPLETE ? "completed by " : "restarted by ") + user};
  if (action != v1::ACTION_COMPLETE && !IsActive(job.record->phase())) {
    return absl::FailedPreconditionError(
        absl::StrCat(Reference(job.id()).ToString(), " is ", PhaseName(job.record->phase())));
  }
  if (action == v1::ACTION_RESTART_TASK || action == v1::ACTION_RESTART_ROLE) {
    for (int rank = 0; rank < job.record->tasks_size(); ++rank) {
      const v1::Task& task = job.record->tasks(rank);
      if (job.RoleOf(rank).name() == request.role() && task.replica() == request.replica() &&
          task.state() != v1::TASK_STATE_REMOVED)
        job_event.rank = rank;
    }
    if (!job_event.rank)
      return Invalid("it has no replica ", request.replica(), " of a role ", Quote(request.role()));
  }
  v1::Policy policy;
  policy.set_action(action);
  policy.set_uncounted(true);
  ApplyAction(state, job, policy, job_event);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Phase> ControlWork(State& state, Reference target,
                                      const v1::ControlRequest& request, const std::string& user) {
  const v1::Action action = request.action();
  return WithTarget(state, target, [&](auto& live) -> absl::StatusOr<v1::Phase> {
    if (action != v1::ACTION_CANCEL && IsEnding(live.record->phase())) {
      return absl::FailedPreconditionError(
          absl::StrCat(target.ToString(), " is already ", PhaseName(live.record->phase())));
    }
    const LiveExperiment* parent = ParentOf(live);
    if (action == v1::ACTION_RESUME && parent != nullptr && !IsActive(parent->record->phase())) {
      return absl::FailedPreconditionError(absl::StrCat(target.ToString(), " is paused with ",
                                                        Reference(parent->id()).ToString(),
                                                        "; resume that"));
    }
    const char* verb = action == v1::ACTION_PAUSE    ? "paused"
                       : action == v1::ACTION_RESUME ? "resumed"
                       : action == v1::ACTION_CANCEL ? "canceled"
                                                     : nullptr;
    if (verb == nullptr) {
      RETURN_IF_ERROR(RestartOrComplete(state, live, request, user));
    } else {
      Advance(state, live, TriggerOf(action), absl::StrCat(verb, " by ", user));
    }
    return live.record->phase();
  });
}

absl::StatusOr<v1::SubmitResponse> ContinueJob(State& state, v1::Job job, const v1::JobSpec& spec,
                                               const std::string& user) {
  const JobId id{job.id()};
  if (state.jobs.contains(id) || state.effects.changes.jobs.contains(id))
    return absl::FailedPreconditionError(Reference(id).ToString() + " has not finished");
  RETURN_IF_ERROR(CheckClusterLimits(state, 1, 0));
  ASSIGN_OR_RETURN(Pool * pool, FindPool(state, job.pool()));
  v1::SubmitResponse response;
  RETURN_IF_ERROR(
      CheckCanRun(state, *pool, job.queue(), job.owner(), spec, *response.mutable_warnings()));
  job.set_position(static_cast<double>(state.jobs.last_id()) + 0.5);
  ReopenJob(state, std::move(job), state.specs.Share(spec), nullptr, "continued by " + user);
  response.add_references(Reference(id).ToString());
  return response;
}

}  // namespace drover::core
