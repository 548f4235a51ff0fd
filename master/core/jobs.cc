#include "master/core/jobs.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "master/core/attempts.h"
#include "master/core/dependencies.h"
#include "master/core/experiments.h"
#include "master/core/gang.h"
#include "master/core/terms.h"
#include "master/searcher/space.h"

namespace drover::core {
namespace {

constexpr absl::Duration kCancelGrace = absl::Seconds(10);
// As from timeout(1).
constexpr int kTimedOut = 124;
constexpr absl::Duration kFirstBackoff = absl::Milliseconds(250);
constexpr absl::Duration kLongestBackoff = absl::Minutes(1);

bool IsLive(const v1::Task& task) {
  return task.state() == v1::TASK_STATE_STARTING || task.state() == v1::TASK_STATE_RUNNING;
}

// Whether every task has succeeded, of one role or of all.
bool AllSucceeded(const v1::Job& job, std::optional<int> role = std::nullopt) {
  return std::all_of(job.tasks().begin(), job.tasks().end(), [&](const v1::Task& task) {
    return task.state() == v1::TASK_STATE_SUCCEEDED || (role && task.role() != *role);
  });
}

void StopTasks(State& state, LiveJob& job, absl::Duration grace) {
  for (const v1::Task& task : job.record.tasks()) {
    if (IsLive(task))
      StopAttempt(state, job, AttemptId{task.attempt_id()}, job.record.reason(), grace);
  }
}

// Has the chosen tasks run again. Those still running are stopped first.
template <typename Chosen>
void RerunTasks(State& state, LiveJob& job, Chosen chosen) {
  for (v1::Task& task : *job.record.mutable_tasks()) {
    if (!chosen(task)) continue;
    if (IsLive(task)) {
      StopAttempt(state, job, AttemptId{task.attempt_id()}, job.record.reason(),
                  FromProto(job.spec().grace_period()));
    } else {
      task.set_state(v1::TASK_STATE_PENDING);
    }
  }
}

// Counts a restart and sets its back-off. Returns false if the job has no restart left.
bool ChargeRestart(State& state, LiveJob& job, v1::Event event) {
  v1::Job& record = job.record;
  absl::Duration backoff = kFirstBackoff;
  if (event == v1::EVENT_EVICTED || event == v1::EVENT_TASK_LOST) {
    record.set_interruptions(record.interruptions() + 1);
    if (event == v1::EVENT_EVICTED) return true;
  } else {
    if (record.restarts() >= job.spec().max_restarts()) return false;
    backoff = std::min(kFirstBackoff * (1 << std::min(record.restarts(), 16)), kLongestBackoff);
    record.set_restarts(record.restarts() + 1);
  }
  *record.mutable_not_before() = ToProto(state.now + backoff);
  return true;
}

void Restart(State& state, LiveJob& job, v1::Action action, const Incident& incident) {
  job.record.set_reason(incident.description);
  state.Touch(job);
  // The parts of a job that spans agents are placed together, so they restart together.
  if (action == v1::ACTION_RESTART_JOB || !incident.rank || job.spec().roles(0).may_span()) {
    Advance(state, job, Trigger::kRestart, incident.description);
    RerunTasks(state, job, [](const v1::Task& /*task*/) { return true; });
  } else if (action == v1::ACTION_RESTART_ROLE) {
    const int role = job.record.tasks(*incident.rank).role();
    RerunTasks(state, job, [role](const v1::Task& task) { return task.role() == role; });
  } else {
    const v1::Task* chosen = &job.record.tasks(*incident.rank);
    RerunTasks(state, job, [chosen](const v1::Task& task) { return &task == chosen; });
  }
}

// Acts on the timers that are due, and returns when the next one is.
absl::Time FireJobTimers(State& state, LiveJob& job) {
  absl::Time next = absl::InfiniteFuture();
  const auto due = [&](absl::Time time) {
    if (time > state.now) next = std::min(next, time);
    if (time <= state.now) state.Touch(job);
    return time <= state.now;
  };
  v1::Job& record = job.record;
  if (job.spec().has_deadline() && record.has_start_time() && !record.deadline_passed() &&
      due(FromProto(record.start_time()) + FromProto(job.spec().deadline()))) {
    record.set_deadline_passed(true);
    Raise(state, job, {.event = v1::EVENT_DEADLINE_PASSED, .description = "its deadline passed"});
  }
  if (const absl::Duration limit = FromProto(job.spec().time_limit());
      job.spec().has_time_limit() && job.attempts > 0 && IsActive(record.phase()) &&
      due(FromProto(record.run_start_time()) + limit)) {
    Raise(state, job,
          {.event = v1::EVENT_DEADLINE_PASSED,
           .description = "it reached its time limit of " + absl::FormatDuration(limit),
           .exit_code = kTimedOut});
  }
  if (record.has_complete_by() && due(FromProto(record.complete_by()))) {
    record.clear_complete_by();
    Advance(state, job, Trigger::kComplete, "it trained for max_time");
  }
  if (record.has_not_before() && due(FromProto(record.not_before()))) record.clear_not_before();
  return next;
}

void Drain(State& state, LiveJob& job) {
  v1::Job& record = job.record;
  const bool runs_again = IsDraining(record.phase()) && !IsEnding(record.phase());
  Advance(state, job, Trigger::kDrained, record.reason());
  if (!runs_again) return;
  // How many agents it spans is decided anew.
  if (job.spec().roles(0).may_span()) {
    record.mutable_tasks()->DeleteSubrange(1, record.tasks_size() - 1);
  }
  for (v1::Task& task : *record.mutable_tasks()) task.set_state(v1::TASK_STATE_PENDING);
}

void Finish(State& state, LiveJob& job) {
  const JobId id = job.id();
  v1::Job& record = job.record;
  *record.mutable_end_time() = ToProto(state.now);
  record.clear_not_before();
  record.clear_complete_by();
  if (record.phase() == v1::PHASE_COMPLETED) record.set_exit_code(0);
  for (v1::Task& task : *record.mutable_tasks()) {
    if (task.state() == v1::TASK_STATE_PENDING) task.set_state(v1::TASK_STATE_STOPPED);
  }
  if (job.experiment != nullptr) TrialFinished(state, job);
  state.SetWakeTime(job, absl::InfiniteFuture());
  job.pool->scheduler.RemoveJob(id);
  EndDependencies(state, id, record.phase(), record.waits_for());
  state.changed_jobs.erase(id);
  state.unsettled_jobs.erase(id);
  state.effects.changes.jobs[id] = job.Stored(std::move(record));
  state.Unshare(*job.shared);
  state.jobs.erase(id);
}

// Tells the scheduler what the job waits for.
void Want(LiveJob& job) {
  const v1::Job& record = job.record;
  std::optional<Gang> gang;
  if (IsActive(record.phase()) && record.waits_for().empty() && job.stopping == 0)
    gang = NextGang(job.spec(), record);
  scheduler::Urge urge = scheduler::Urge::kStart;
  if (gang && gang->repairs && job.attempts > 0) {
    urge = record.has_not_before() ? scheduler::Urge::kRepairLater : scheduler::Urge::kRepair;
  } else if (record.has_not_before()) {
    gang.reset();
  }
  job.pool->scheduler.Want(job.id(), gang ? std::optional(std::move(gang->demand)) : std::nullopt,
                           urge);
}

LiveJob& AddJob(State& state, v1::Job record, SharedSpec& spec, const Home& home,
                LiveExperiment* experiment) {
  const JobId id{record.id()};
  LiveJob& job = state.jobs[id];
  job.record = std::move(record);
  job.shared = &spec;
  job.owner = &*state.owners.insert(home.owner).first;
  job.experiment = experiment;
  ++spec.users;
  if (experiment != nullptr) experiment->trials.insert(id);
  Enqueue(job, state.pools.at(home.pool), home.queue);
  AddDependencies(state, id, job.record.waits_for());
  state.unsettled_jobs.insert(id);
  return job;
}

}  // namespace

LiveJob& CreateJob(State& state, SharedSpec& spec, const Home& home, LiveExperiment* experiment,
                   const References& waits_for) {
  const v1::JobSpec& given = *spec.spec;
  v1::Job record;
  record.set_id(++state.counters.job);
  record.set_phase(v1::PHASE_QUEUED);
  record.set_priority(experiment != nullptr ? experiment->record.priority() : given.priority());
  record.set_weight(experiment != nullptr ? experiment->record.weight() : given.weight());
  record.set_position(static_cast<double>(record.id()));
  record.set_seed(searcher::Mix(absl::ToUnixNanos(state.now), record.id()) >> 33);
  *record.mutable_waits_for() = waits_for;
  *record.mutable_create_time() = ToProto(state.now);
  for (int role = 0; role < given.roles_size(); ++role) {
    for (int replica = 0; replica < given.roles(role).replicas(); ++replica) {
      v1::Task& task = *record.add_tasks();
      task.set_role(role);
      task.set_replica(replica);
    }
  }
  LiveJob& job = AddJob(state, std::move(record), spec, home, experiment);
  state.Touch(job);
  return job;
}

LiveJob& AdoptJob(State& state, v1::Job record, SharedSpec& spec, LiveExperiment* experiment) {
  const Home home = {record.owner(), record.pool(), record.queue()};
  // Clearing a field would keep its memory.
  for (const std::string* text :
       {record.release_name(), record.release_spec_digest(), record.release_owner(),
        record.release_pool(), record.release_queue()}) {
    delete text;
  }
  return AddJob(state, std::move(record), spec, home, experiment);
}

void Enqueue(LiveJob& job, Pool& pool, const std::string& queue) {
  job.pool = &pool;
  job.queue = &pool.queues.at(queue);
  pool.scheduler.AddJob(job.id(), TermsOf(job), ClaimOf(job));
}

void GiveBack(State& state, LiveJob& job) {
  const Incident incident = {v1::EVENT_EVICTED,
                             "there was no room for a task that it lost, so it gave back the rest"};
  ChargeRestart(state, job, incident.event);
  Restart(state, job, v1::ACTION_RESTART_JOB, incident);
}

void Advance(State& state, LiveJob& job, Trigger trigger, const std::string& reason) {
  if (const v1::Phase next = Next(job.record.phase(), trigger); next != job.record.phase()) {
    job.record.set_phase(next);
    job.record.set_reason(reason);
    state.Touch(job);
  }
  // Cancelling also hurries a job that is already stopping for another reason.
  if (trigger == Trigger::kCancel) {
    StopTasks(state, job, std::min(kCancelGrace, FromProto(job.spec().grace_period())));
  }
}

void Raise(State& state, LiveJob& job, const Incident& incident) {
  const v1::Role* role = incident.rank ? &job.RoleOf(*incident.rank) : nullptr;
  v1::Action action = ActionFor(job.spec(), role, incident.event, incident.exit_code);
  if (action == v1::ACTION_UNSPECIFIED || IsEnding(job.record.phase())) return;
  std::string reason = incident.description;
  if (TriggerOf(action) == Trigger::kRestart) {
    if (!IsActive(job.record.phase())) return;
    if (ChargeRestart(state, job, incident.event)) return Restart(state, job, action, incident);
    action = v1::ACTION_FAIL;
    if (job.record.restarts() > 0) {
      absl::StrAppend(&reason, ", and max_restarts (", job.record.restarts(), ") is used up");
    }
  }
  if (action == v1::ACTION_FAIL && incident.exit_code != 0) {
    job.record.set_exit_code(incident.exit_code);
  }
  Advance(state, job, TriggerOf(action), reason);
}

void TaskEnded(State& state, LiveJob& job, const v1::Attempt& attempt) {
  const v1::Exit& exit = attempt.exit();
  const bool succeeded = exit.reason() == v1::EXIT_REASON_EXITED && exit.code() == 0;
  // A task that something other than the master stopped, such as a shutdown, is lost too.
  const bool interrupted = exit.reason() == v1::EXIT_REASON_STOPPED ||
                           exit.reason() == v1::EXIT_REASON_LOST ||
                           exit.reason() == v1::EXIT_REASON_AGENT_LOST;
  v1::Task& task = *job.record.mutable_tasks(attempt.rank());
  task.set_state(succeeded     ? v1::TASK_STATE_SUCCEEDED
                 : interrupted ? v1::TASK_STATE_STOPPED
                               : v1::TASK_STATE_FAILED);
  state.Touch(job);

  if (IsActive(job.record.phase()) && attempt.has_kill_time()) {
    task.set_state(v1::TASK_STATE_PENDING);  // Its role is restarting.
  } else if (IsActive(job.record.phase())) {
    const std::string who =
        job.record.tasks_size() > 1 ? absl::StrCat(attempt.role(), "-", task.replica(), ": ") : "";
    const v1::Event event = succeeded     ? v1::EVENT_TASK_COMPLETED
                            : interrupted ? v1::EVENT_TASK_LOST
                                          : v1::EVENT_TASK_FAILED;
    Raise(state, job, {event, who + exit.message(), attempt.rank(), exit.code()});
    if (AllSucceeded(job.record, task.role())) {
      Raise(state, job, {v1::EVENT_ROLE_COMPLETED, attempt.role() + " completed", attempt.rank()});
    }
  }
  // Also while pausing or restarting: the work finished before the request to stop reached it.
  if (AllSucceeded(job.record)) Advance(state, job, Trigger::kComplete, "");
}

void Reconcile(State& state, LiveJob& job) {
  const v1::Job& record = job.record;
  state.SetWakeTime(job, FireJobTimers(state, job));
  if (IsDraining(record.phase())) {
    if (job.stopping < job.attempts) StopTasks(state, job, FromProto(job.spec().grace_period()));
    job.pool->scheduler.MarkLeaving(job.id());
  }
  if (job.attempts == 0) Drain(state, job);
  if (IsFinished(record.phase())) return Finish(state, job);

  Want(job);
  if (job.experiment != nullptr) state.unsettled_experiments.insert(job.experiment->id());
  state.unsettled_jobs.erase(job.id());
}

}  // namespace drover::core
