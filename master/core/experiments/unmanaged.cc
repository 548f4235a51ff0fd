#include "master/core/experiments/unmanaged.h"

#include "common/base/status.h"
#include "common/base/time.h"
#include "master/core/experiments/experiments.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/submit.h"

namespace drover::core {

namespace {

constexpr absl::Duration kHeartbeatTimeout = absl::Minutes(5);

absl::Status CheckActive(Reference reference, v1::Phase phase) {
  return IsActive(phase)
             ? absl::OkStatus()
             : absl::FailedPreconditionError(reference.ToString() + " is " + PhaseName(phase));
}

void BeginRun(State& state, LiveJob& job) {
  StopTasks(state, job);
  v1::Attempt attempt = NewAttempt(state, job, 0);
  *job.record->mutable_run_start_time() = *attempt.mutable_start_time() = ToProto(state.now);
  job.record->set_run_first_attempt(attempt.id());
  state.Touch(AdoptAttempt(state, std::move(attempt)));
  TaskStarted(state, job, 0);
  MarkRunning(state, job);
}

}  // namespace

absl::StatusOr<v1::Job> AddTrial(State& state, LiveExperiment& experiment,
                                 const v1::AddTrialRequest& request) {
  RETURN_IF_ERROR(CheckActive(experiment.id(), experiment.record->phase()));
  RETURN_IF_ERROR(CheckClusterLimits(state, 1, 0));
  v1::Experiment& record = *experiment.record;
  const bool unmanaged = experiment.spec->trial().unmanaged();
  if (unmanaged) record.set_trials_planned(record.trials_planned() + 1);
  if (record.trials_created() >= record.trials_planned())
    return absl::FailedPreconditionError(
        absl::StrCat("it has all of its ", record.trials_planned(), " trials"));
  if (!record.waits_for().empty() && !unmanaged)
    return absl::FailedPreconditionError("it still waits for " + record.waits_for(0));
  v1::Trial trial;
  trial.set_number(record.trials_created() + 1);
  trial.set_hparams_json(request.hparams_json().empty() ? "{}" : request.hparams_json());
  trial.set_key(request.key());
  if (!unmanaged) experiment.searcher.Restore(trial, /*finished=*/false);
  const LiveJob& job = CreateTrial(state, experiment, std::move(trial));
  return job.FullRecord(*job.record);
}

absl::Status TrackRun(State& state, LiveJob& job, const v1::TrackRequest& request) {
  RETURN_IF_ERROR(CheckActive(job.id(), job.record->phase()));
  state.jobs.LastHeartbeat(job.id(), state.now) = state.now;
  if (request.start()) BeginRun(state, job);
  if (!request.has_entry() && !request.has_exit_code()) return absl::OkStatus();
  if (job.attempts == 0) return absl::FailedPreconditionError("the trial has not been started");
  const AttemptId attempt{job.record->tasks(0).attempt_id()};
  if (request.has_entry()) {
    ApplyEntry(state, job, state.attempts.at(attempt), request.entry());
    return absl::OkStatus();
  }
  v1::Exit exit;
  exit.set_reason(v1::EXIT_REASON_EXITED);
  exit.set_code(request.exit_code());
  exit.set_message(absl::StrCat("it exited with code ", exit.code()));
  EndAttempt(state, attempt, exit);
  return absl::OkStatus();
}

absl::Time CheckHeartbeat(State& state, LiveJob& job) {
  if (IsActive(job.record->phase())) {
    const absl::Time deadline = state.jobs.LastHeartbeat(job.id(), state.now) + kHeartbeatTimeout;
    if (deadline > state.now) return deadline;
    Advance(state, job, Trigger::kFail,
            "it showed no life for " + RoughDuration(kHeartbeatTimeout));
  }
  state.jobs.ForgetHeartbeat(job.id());
  return absl::InfiniteFuture();
}

}  // namespace drover::core
