#include "master/core/jobs/jobs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "master/core/experiments/experiments.h"
#include "master/core/experiments/unmanaged.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/dependencies.h"
#include "master/core/jobs/failure_attribution.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/liveness.h"
#include "master/core/jobs/log_policies.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/spares.h"
#include "master/core/jobs/tasks.h"
#include "master/core/jobs/time_limits.h"
#include "master/core/nodes/quarantine.h"
#include "master/core/objects/names.h"
#include "master/core/queues/queues.h"
#include "master/core/queues/scheduler_view.h"
#include "master/searcher/space.h"

namespace drover::core {
namespace {

constexpr absl::Duration kCancelGrace = absl::Seconds(10);

// Acts on the timers that are due, and returns when the next one is.
absl::Time FireJobTimers(State& state, LiveJob& job) {
  absl::Time next = ResolveBlame(state, job);
  next =
      std::min(next, job.spec().unmanaged() ? CheckHeartbeat(state, job) : RunDelays(state, job));
  const auto due = [&](absl::Time time) {
    if (time > state.now) next = std::min(next, time);
    if (time <= state.now) state.Touch(job);
    return time <= state.now;
  };
  v1::Job& record = *job.record;
  next = std::min(next, EnforceTimeLimits(state, job));
  next = std::min(next, WatchLiveness(state, job));
  if (record.troubles().has_unfit_until() && due(FromProto(record.troubles().unfit_until())))
    record.mutable_troubles()->clear_unfit_until();
  if (record.has_complete_by() && due(FromProto(record.complete_by()))) {
    record.clear_complete_by();
    Advance(state, job, Trigger::kComplete, "it trained for max_time");
  }
  // A back-off longer than the maximum was set by an earlier master whose clock was ahead, and ends
  // now.
  if (const absl::Time end = FromProto(record.not_before());
      record.has_not_before() && due(end - state.now > kMaxBackoff ? state.now : end))
    record.clear_not_before();
  return next;
}

absl::Duration LongestFinishOf(const v1::JobSpec& spec) {
  absl::Duration longest;
  for (const v1::Role& role : spec.roles())
    longest = std::max(longest, FromProto(role.finish_within()));
  return longest;
}

// Returns until when a completing job lets the role's tasks run. Its `complete_by` is the end of
// the longest of its roles' waits. The job's own limits still hold.
absl::Time FinishTime(const LiveJob& job, const v1::Role& role, absl::Duration longest_finish) {
  const v1::Job& record = *job.record;
  const v1::JobSpec& spec = job.spec();
  if (record.phase() != v1::PHASE_COMPLETING || !record.has_complete_by() ||
      !role.has_finish_within())
    return absl::InfinitePast();
  absl::Time time =
      FromProto(record.complete_by()) - longest_finish + FromProto(role.finish_within());
  if (spec.has_time_limit())
    time = std::min(time, FromProto(record.run_start_time()) + FromProto(spec.time_limit()));
  if (spec.has_deadline())
    time = std::min(time, FromProto(record.start_time()) + FromProto(spec.deadline()));
  return time;
}

// Stops the tasks of a draining job, except those that still have time to finish and those that
// outlive it. Returns how many outlive it.
int StopForDrain(State& state, LiveJob& job) {
  const v1::Phase phase = job.record->phase();
  const absl::Duration longest_finish = LongestFinishOf(job.spec());
  int outliving = 0;
  absl::Time next_finish = absl::InfiniteFuture();
  for (const v1::Task& task : job.record->tasks()) {
    const v1::Role& role = job.spec().roles(task.role());
    const bool undisturbed =
        IsLive(task) && !state.attempts.at(AttemptId{task.attempt_id()}).has_kill_time();
    if (const absl::Time finish = FinishTime(job, role, longest_finish);
        undisturbed && finish > state.now) {
      next_finish = std::min(next_finish, finish);
    } else if (undisturbed && role.outlives_job() &&
               (phase == v1::PHASE_COMPLETING || phase == v1::PHASE_FAILING)) {
      ++outliving;
    } else {
      StopTask(state, job, task, absl::InfiniteDuration());
    }
  }
  state.jobs.SetWakeTime(job, std::min(job.wake_time, next_finish));
  if (outliving == 0 && next_finish == absl::InfiniteFuture())
    job.pool->scheduler.MarkLeaving(job.id());
  return outliving;
}

// Moves on a job that has no attempt left to wait for. If it can run again, its tasks are requeued.
void HandleDrained(State& state, LiveJob& job) {
  v1::Job& record = *job.record;
  const bool runs_again = IsDraining(record.phase()) && !IsEnding(record.phase());
  Advance(state, job, Trigger::kDrained, record.reason());
  if (!runs_again) return;
  if (record.has_sharded_checkpoints() && job.spec().roles(0).may_span())
    record.mutable_sharded_checkpoints()->clear_recent();
  // The next placement decides again how many agents the job spans.
  if (job.spec().roles(0).may_span()) {
    record.mutable_tasks()->DeleteSubrange(1, record.tasks_size() - 1);
  }
  for (v1::Task& task : *record.mutable_tasks()) {
    if (!job.spec().retain_ended_tasks() || !HasEnded(task)) Requeue(job, task);
  }
}

// Returns whether the limit on an array's running jobs lets this job run.
bool HoldsArrayTurn(State& state, const LiveJob& job, bool wants_turn) {
  const int limit = job.spec().array_limit();
  if (limit == 0 || !job.record->has_array_index()) return true;
  const JobId array{ArrayOf(*job.record)};
  if (wants_turn) return state.arrays.TakeTurn(array, job.id(), limit);
  if (const std::optional<JobId> next = state.arrays.EndTurn(array, job.id(), limit))
    state.jobs.MarkUnsettled(*next);
  return false;
}

void FinishJob(State& state, LiveJob& job) {
  v1::Job& record = *job.record;
  // If a task's end has just finished the job, use that task's end time, which may be long before
  // its report arrived.
  *record.mutable_end_time() =
      ToProto(job.last_end_report_nanos == absl::ToUnixNanos(state.now) ? job.last_end : state.now);
  record.clear_sharded_checkpoints();
  record.clear_not_before();
  record.clear_complete_by();
  record.clear_stall();
  record.clear_idleness();
  if (record.phase() == v1::PHASE_COMPLETED) {
    record.set_exit_code(0);
    if (record.reason().empty() && !job.spec().unmanaged()) RecordCompletion(state, job);
  }
  for (v1::Task& task : *record.mutable_tasks()) {
    if (task.state() == v1::TASK_STATE_PENDING) task.set_state(v1::TASK_STATE_STOPPED);
  }
  record.set_lingering(job.attempts > 0);
  if (job.experiment != nullptr) TrialFinished(state, job);
  EndDependencies(state, job.id(), record.phase(), record.waits_for());
  if (record.has_array_index()) {
    HoldsArrayTurn(state, job, /*wants_turn=*/false);
    EndArrayJob(state, record);
  }
  CountOutcome(state, job);
  if (job.spec().has_origin()) NamedJobFinished(state, job);
}

void RemoveFinishedJob(State& state, LiveJob& job) {
  job.record->clear_lingering();
  if (job.record->has_time_run()) {
    job.pool->scheduler.NoteFinished(job.id());
    StorePastUsage(state, job);
  }
  job.pool->scheduler.RemoveJob(job.id());
  state.jobs.Remove(job);
}

// Tells the scheduler what the job waits for.
void SetDemand(State& state, LiveJob& job) {
  const v1::Job& record = *job.record;
  std::optional<Gang> gang;
  if (IsActive(record.phase()) && record.waits_for().empty() && job.stopping == 0 &&
      !job.spec().unmanaged())
    gang = NextGang(state, job.spec(), *job.record);
  scheduler::DemandKind demand_kind = scheduler::DemandKind::kStart;
  if (gang && gang->repairs && job.attempts > 0) {
    demand_kind = record.has_not_before() ? scheduler::DemandKind::kRepairLater
                                          : scheduler::DemandKind::kRepair;
  } else if (record.has_not_before()) {
    gang.reset();
  }
  if (!HoldsArrayTurn(state, job, !IsFinished(record.phase()) && (gang || job.attempts > 0)))
    gang.reset();
  const bool held_back = !gang && job.attempts == 0 && !record.has_not_before();
  if (std::exchange(job.held_back, held_back) && !held_back) {
    const absl::Time queue_time = state.now - FromProto(record.time_run());
    *job.record->mutable_queue_time() = ToProto(queue_time);
    job.pool->scheduler.SetQueueTime(job.id(), queue_time);
    state.Touch(job);
  }
  const bool spare = gang && gang->spare;
  SetSpareDemand(job, spare ? &*gang : nullptr);
  job.pool->scheduler.SetDemand(
      job.id(), gang && !spare ? std::optional(gang->demand) : std::nullopt, demand_kind);
}

LiveJob& AddJob(State& state, v1::Job record, SharedSpec& spec, const JobLocation& location,
                LiveExperiment* experiment) {
  const JobId id{record.id()};
  LiveJob& job = state.jobs.Add(std::move(record), spec, location.owner);
  job.experiment = experiment;
  if (experiment != nullptr) experiment->trials.insert(id);
  Enqueue(job, state.pools.at(location.pool), location.queue);
  if (!job.record->lingering()) AddDependencies(state, id, job.record->waits_for());

  return job;
}

}  // namespace

LiveJob& CreateJob(State& state, SharedSpec& spec, const JobLocation& location,
                   LiveExperiment* experiment, const References& waits_for) {
  const v1::JobSpec& job_spec = *spec.spec;
  v1::Job record;
  record.set_id(state.jobs.NewId());
  record.set_phase(v1::PHASE_QUEUED);
  record.set_priority(experiment != nullptr ? experiment->record->priority() : job_spec.priority());
  record.set_weight(experiment != nullptr ? experiment->record->weight() : job_spec.weight());
  record.set_position(static_cast<double>(record.id()));
  record.set_seed(job_spec.has_seed()
                      ? job_spec.seed()
                      : searcher::Mix(absl::ToUnixNanos(state.now), record.id()) >> 33);
  *record.mutable_waits_for() = waits_for;
  *record.mutable_create_time() = ToProto(state.now);
  LiveJob& job = AddJob(state, std::move(record), spec, location, experiment);
  MatchReplicas(state, job);
  if (job_spec.start_paused()) Advance(state, job, Trigger::kPause, "it was submitted paused");
  state.Touch(job);
  return job;
}

LiveJob& AdoptJob(State& state, v1::Job record, SharedSpec& spec, LiveExperiment* experiment) {
  const JobLocation location = {record.owner(), record.pool(), record.queue()};
  // LiveJob::FullRecord fills these in from the spec and the queue, so a million jobs need not each
  // hold a copy. They are released, since clearing a field would keep its memory.
  for (const std::string* text :
       {record.release_name(), record.release_spec_digest(), record.release_owner(),
        record.release_workspace(), record.release_pool(), record.release_queue()}) {
    delete text;
  }
  if (record.has_array_index() && !record.has_end_time())
    state.arrays.AddJob(JobId{ArrayOf(record)});
  return AddJob(state, std::move(record), spec, location, experiment);
}

void ReopenJob(State& state, v1::Job record, SharedSpec& spec, LiveExperiment* experiment,
               const std::string& reason) {
  record.set_phase(v1::PHASE_QUEUED);
  record.set_reason(reason);
  record.clear_end_time();
  record.clear_exit_code();
  record.clear_restarts();
  record.clear_troubles();
  if (spec.spec->roles(0).may_span())
    record.mutable_tasks()->DeleteSubrange(1, record.tasks_size() - 1);
  LiveJob& job = AdoptJob(state, std::move(record), spec, experiment);
  job.held_back = true;
  for (v1::Task& task : *job.record->mutable_tasks()) Requeue(job, task);
  state.Touch(job);
}

void Enqueue(LiveJob& job, Pool& pool, const std::string& queue) {
  job.pool = &pool;
  job.queue = &pool.queues.at(queue);
  AddToScheduler(job, job.id());
}

void Advance(State& state, LiveJob& job, Trigger trigger, const std::string& reason) {
  if (const v1::Phase next = Next(job.record->phase(), trigger); next != job.record->phase()) {
    job.record->set_phase(next);
    job.record->set_reason(reason);
    if (next == v1::PHASE_COMPLETING) {
      if (const absl::Duration wait = LongestFinishOf(job.spec()); wait > absl::ZeroDuration())
        *job.record->mutable_complete_by() = ToProto(state.now + wait);
    }
    state.Touch(job);
  }
  // Cancelling also hurries a job that is already stopping for another reason.
  if (trigger == Trigger::kCancel) StopTasks(state, job, kCancelGrace);
}

void ShiftTimers(State& state, LiveJob& job, absl::Duration jump) {
  const auto shift = [&](auto* time) { *time = ToProto(FromProto(*time) + jump); };
  v1::Job& record = *job.record;
  if (record.has_start_time()) shift(record.mutable_start_time());
  if (record.has_run_start_time()) shift(record.mutable_run_start_time());
  if (record.has_complete_by()) shift(record.mutable_complete_by());
  if (record.has_not_before()) shift(record.mutable_not_before());
  if (record.idleness().has_pause_time()) shift(record.mutable_idleness()->mutable_pause_time());
  if (record.troubles().has_unfit_until()) shift(record.mutable_troubles()->mutable_unfit_until());
  for (int i = 0; i < record.troubles().delays_size(); ++i)
    shift(record.mutable_troubles()->mutable_delays(i)->mutable_time());
  for (int i = 0; i < record.troubles().unjudged_size(); ++i)
    shift(record.mutable_troubles()->mutable_unjudged(i)->mutable_end_time());
  state.Touch(job);
}

void Reconcile(State& state, LiveJob& job) {
  const v1::Job& record = *job.record;
  state.jobs.SetWakeTime(job, FireJobTimers(state, job));
  if (!IsActive(record.phase())) ResolveBlame(state, job);  // A timer may have just ended the run.
  if (job.attempts == 0) {
    FailIfExcludedEverywhere(state, job);
    // A restart that keeps ended tasks may leave nothing to run.
    if (record.phase() == v1::PHASE_RESTARTING) HandleDrained(state, job);
    ConcludeIfStuck(state, job);
  }
  const int outliving = IsDraining(record.phase()) ? StopForDrain(state, job) : 0;
  state.jobs.SetWakeTime(job, std::min(job.wake_time, AbandonUnreachableStops(state, job)));
  if (!IsActive(record.phase())) WatchLiveness(state, job);
  if (job.attempts == outliving) HandleDrained(state, job);
  if (IsFinished(record.phase())) {
    if (!record.has_end_time()) FinishJob(state, job);
    if (job.attempts == 0) return RemoveFinishedJob(state, job);
  }

  SetDemand(state, job);
  if (job.experiment != nullptr) state.experiments.MarkUnsettled(job.experiment->id());
  state.jobs.MarkSettled(job.id());
}

}  // namespace drover::core
