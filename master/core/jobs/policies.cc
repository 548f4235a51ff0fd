#include "master/core/jobs/policies.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "master/core/jobs/checkpoints.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/tasks.h"
#include "master/core/jobs/time_limits.h"

namespace drover::core {
namespace {

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(250);
constexpr absl::Duration kBriefRun = absl::Seconds(10);

constexpr int kMaxSuspectAgents = 4;

struct TaskCounts {
  bool all_succeeded() const { return succeeded == tasks; }

  int tasks = 0;
  int succeeded = 0;
  int restarts = 0;
};

// Counts the tasks of one role, or of the whole job.
TaskCounts TaskCountsOf(const v1::Job& job, std::optional<int> role = std::nullopt) {
  TaskCounts counts;
  for (const v1::Task& task : job.tasks()) {
    if (task.state() == v1::TASK_STATE_REMOVED || (role && task.role() != *role)) continue;
    ++counts.tasks;
    counts.succeeded += task.state() == v1::TASK_STATE_SUCCEEDED ? 1 : 0;
    counts.restarts += task.restarts();
  }
  return counts;
}

bool IsDone(const LiveJob& job) {
  const v1::Completion& completion = job.spec().completion();
  const TaskCounts counts = TaskCountsOf(*job.record);
  if (counts.succeeded == 0) return false;
  if (counts.all_succeeded() ||
      (completion.successes_enough() > 0 && counts.succeeded >= completion.successes_enough()))
    return true;
  const auto& names = completion.roles();
  for (int role = 0; role < job.spec().roles_size(); ++role) {
    if (std::count(names.begin(), names.end(), job.spec().roles(role).name()) == 0) continue;
    const TaskCounts of_role = TaskCountsOf(*job.record, role);
    if (!completion.any_role() && !of_role.all_succeeded()) return false;
    if (completion.any_role() && of_role.tasks > 0 && of_role.all_succeeded()) return true;
  }
  return !names.empty() && !completion.any_role();
}

template <typename Predicate>
void DropDelays(v1::Job& job, Predicate should_drop) {
  if (!job.has_troubles()) return;
  auto& delays = *job.mutable_troubles()->mutable_delays();
  delays.erase(std::remove_if(delays.begin(), delays.end(), should_drop), delays.end());
}

void AddDelay(State& state, LiveJob& job, const v1::Policy& policy, const JobEvent& job_event) {
  v1::Delay& delay = *job.record->mutable_troubles()->add_delays();
  delay.set_rank(job_event.rank.value_or(-1));
  *delay.mutable_policy() = policy;
  *delay.mutable_time() = ToProto(state.now + FromProto(policy.timeout()));
  delay.set_description(absl::StrCat(job_event.description, " (timeout ",
                                     absl::FormatDuration(FromProto(policy.timeout())), ")"));
  state.Touch(job);
}

// Returns when the delay expires. A starting task may already run without the master knowing, so
// its delay lasts at least until its agent has had time to report.
absl::Time DueTime(const State& state, const LiveJob& job, const v1::Delay& delay) {
  const absl::Time time = FromProto(delay.time());
  if (delay.rank() < 0 || delay.rank() >= job.record->tasks_size()) return time;
  const v1::Task& task = job.record->tasks(delay.rank());
  return task.state() == v1::TASK_STATE_STARTING
             ? std::max(time,
                        StartReportDeadline(state, state.attempts.at(AttemptId{task.attempt_id()})))
             : time;
}

void DelayPendingTasks(State& state, LiveJob& job) {
  const auto has_pending_policy = [](const auto& policy_owner) {
    return std::any_of(
        policy_owner.policies().begin(), policy_owner.policies().end(),
        [](const v1::Policy& policy) { return policy.event() == v1::EVENT_TASK_PENDING; });
  };
  const v1::JobSpec& spec = job.spec();
  if (!has_pending_policy(spec) &&
      std::none_of(spec.roles().begin(), spec.roles().end(), has_pending_policy))
    return;
  absl::btree_set<int> delayed;
  for (const v1::Delay& delay : job.record->troubles().delays()) {
    if (delay.policy().event() == v1::EVENT_TASK_PENDING) delayed.insert(delay.rank());
  }
  const std::vector<bool> may_start = RolesThatMayStart(spec, *job.record);
  for (int rank = 0; rank < job.record->tasks_size(); ++rank) {
    const v1::Task& task = job.record->tasks(rank);
    const bool pending =
        task.state() == v1::TASK_STATE_PENDING || task.state() == v1::TASK_STATE_STARTING;
    if (!pending || !may_start[task.role()] || delayed.contains(rank)) continue;
    const JobEvent job_event = {v1::EVENT_TASK_PENDING, TaskPrefix(job, rank) + "it did not start",
                                rank};
    if (const v1::Policy* policy = MatchPolicy(spec, &task, job_event).delayed)
      AddDelay(state, job, *policy, job_event);
  }
}

// Returns how often to double the back-off of a restart that does not count against `max_restarts`.
// Such restarts are unlimited, so they slow down while the runs stay brief. Tasks that end together
// count once.
int UncountedBackoffDoublings(v1::Job& record, const JobEvent& job_event) {
  const int before = record.troubles().brief_runs();
  if (!record.has_not_before() && (job_event.after_brief_run || before > 0))
    record.mutable_troubles()->set_brief_runs(job_event.after_brief_run ? before + 1 : 0);
  return std::max(record.troubles().brief_runs() - 1, 0);
}

// Counts a restart and sets its back-off. Returns false if the job has no restart left.
bool ChargeRestart(State& state, LiveJob& job, const v1::Policy& policy,
                   const JobEvent& job_event) {
  v1::Job& record = *job.record;
  int doublings = 0;
  if (job_event.event == v1::EVENT_EVICTED || job_event.event == v1::EVENT_STRANDED ||
      job_event.event == v1::EVENT_TASK_LOST) {
    record.set_interruptions(record.interruptions() + 1);
    if (job_event.event != v1::EVENT_TASK_LOST) return true;
    doublings = UncountedBackoffDoublings(record, job_event);
  } else if (policy.uncounted()) {
    doublings = std::max(UncountedBackoffDoublings(record, job_event),
                         job_event.rank ? record.tasks(*job_event.rank).restarts() : 0);
  } else {
    if (record.restarts() >= job.spec().max_restarts() || record.troubles().no_retries())
      return false;
    doublings = record.restarts();
    record.set_restarts(record.restarts() + 1);
  }
  *record.mutable_not_before() =
      ToProto(state.now + std::min(kFirstBackoff * (1 << std::min(doublings, 16)), kMaxBackoff));
  return true;
}

void Restart(State& state, LiveJob& job, const v1::Policy& policy, const JobEvent& job_event) {
  job.record->set_reason(job_event.description);
  state.Touch(job);
  // The parts of a job that spans agents are placed together, so they restart together.
  const v1::Role& first = job.spec().roles(0);
  const bool whole_job = policy.action() == v1::ACTION_RESTART_JOB || !job_event.rank ||
                         first.may_span() || first.one_per_agent();
  if (whole_job) Advance(state, job, Trigger::kRestart, job_event.description);
  const v1::Task cause = whole_job ? v1::Task() : job.record->tasks(*job_event.rank);
  const int partition_size =
      policy.action() == v1::ACTION_RESTART_TASK ? 1 : policy.partition_size();
  const auto is_chosen = [&](const v1::Task& task) {
    return whole_job || (task.role() == cause.role() &&
                         (partition_size == 0 ||
                          task.replica() / partition_size == cause.replica() / partition_size));
  };
  const bool interrupted =
      job_event.event == v1::EVENT_EVICTED || job_event.event == v1::EVENT_STRANDED;
  for (v1::Task& task : *job.record->mutable_tasks()) {
    // Tasks that take turns do not depend on each other, so an interruption undoes none of them.
    const bool is_kept = interrupted && task.state() == v1::TASK_STATE_SUCCEEDED &&
                         job.spec().roles(task.role()).max_running() > 0;
    if (!is_chosen(task) || is_kept) continue;
    task.set_restarts(!whole_job && partition_size == 1
                          ? task.restarts() + (job_event.event == v1::EVENT_TASK_LOST ? 0 : 1)
                          : 0);
    IsLive(task) ? StopTask(state, job, task, absl::InfiniteDuration()) : Requeue(job, task);
  }
}

// Whether the policy that matches a task's event fails the job, or needs a restart that it lacks.
bool WouldFailJob(const LiveJob& job, const JobEvent& job_event) {
  const v1::Policy policy =
      MatchPolicy(job.spec(), &job.record->tasks(*job_event.rank), job_event).immediate;
  if (policy.action() == v1::ACTION_IGNORE) return false;
  return policy.action() == v1::ACTION_FAIL ||
         (TriggerOf(policy.action()) == Trigger::kRestart && !policy.uncounted() &&
          job.record->restarts() >= job.spec().max_restarts());
}

}  // namespace

void AddSuspectAgent(LiveJob& job, const std::string& agent) {
  auto& suspects = *job.record->mutable_troubles()->mutable_suspects();
  suspects.erase(std::remove(suspects.begin(), suspects.end(), agent), suspects.end());
  suspects.Add(std::string(agent));
  if (suspects.size() > kMaxSuspectAgents) suspects.erase(suspects.begin());
}

void RaiseEvent(State& state, LiveJob& job, const JobEvent& job_event) {
  // Tasks that outlive their job, or have time to finish, give their room up like any others.
  if (job_event.event == v1::EVENT_EVICTED &&
      (job.record->lingering() || job.record->phase() == v1::PHASE_COMPLETING))
    return StopTasks(state, job);
  const PolicyMatch match = MatchPolicy(
      job.spec(), job_event.rank ? &job.record->tasks(*job_event.rank) : nullptr, job_event);
  if (match.delayed != nullptr && IsActive(job.record->phase()))
    AddDelay(state, job, *match.delayed, job_event);
  ApplyAction(state, job, match.immediate, job_event);
}

void ApplyAction(State& state, LiveJob& job, const v1::Policy& policy, const JobEvent& job_event) {
  v1::Action action = policy.action();
  if (action == v1::ACTION_IGNORE || IsEnding(job.record->phase())) return;
  std::string reason = job_event.description;
  if (TriggerOf(action) == Trigger::kRestart) {
    if (!IsActive(job.record->phase())) return;
    if (ChargeRestart(state, job, policy, job_event)) return Restart(state, job, policy, job_event);
    action = v1::ACTION_FAIL;
    if (job.record->troubles().no_retries()) {
      reason += ", and a log policy has canceled its retries";
    } else if (job.record->restarts() > 0) {
      absl::StrAppend(&reason, ", and max_restarts (", job.record->restarts(), ") is used up");
    }
  }
  if (action == v1::ACTION_FAIL && job_event.exit_code != 0)
    job.record->set_exit_code(job_event.exit_code);
  Advance(state, job, TriggerOf(action), reason);
}

void TaskStarted(State& state, LiveJob& job, int rank) {
  job.record->mutable_tasks(rank)->set_state(v1::TASK_STATE_RUNNING);
  DropDelays(*job.record, [&](const v1::Delay& delay) {
    const v1::Event event = delay.policy().event();
    return delay.rank() == rank && (event == v1::EVENT_TASK_PENDING ||
                                    event == v1::EVENT_TASK_FAILED || event == v1::EVENT_TASK_LOST);
  });
  state.Touch(job);
}

void TaskEnded(State& state, LiveJob& job, const v1::Attempt& attempt) {
  const v1::Exit& exit = attempt.exit();
  const v1::Event event = OutcomeOf(exit);
  const bool succeeded = event == v1::EVENT_TASK_COMPLETED;
  const bool interrupted = event == v1::EVENT_TASK_LOST;
  const int rank = attempt.rank();
  v1::Task& task = *job.record->mutable_tasks(rank);
  task.set_state(succeeded     ? v1::TASK_STATE_SUCCEEDED
                 : interrupted ? v1::TASK_STATE_STOPPED
                               : v1::TASK_STATE_FAILED);
  DropDelays(*job.record, [&](const v1::Delay& delay) {
    return delay.rank() == rank && delay.policy().event() == v1::EVENT_TASK_PENDING;
  });
  state.Touch(job);

  if (!IsActive(job.record->phase())) {
    // A task that failed while it was being stopped must not be retained as ended.
    if (!succeeded && !IsEnding(job.record->phase())) task.set_state(v1::TASK_STATE_STOPPED);
  } else if (attempt.has_kill_time() || (interrupted && attempt.spare())) {
    Requeue(job, task);  // The role is restarting or has been scaled down.
  } else if (event == v1::EVENT_TASK_FAILED && WouldFailJob(job, {event, "", rank, exit.code()}) &&
             !job.record->troubles().no_retries() &&
             AbandonUnconfirmedCheckpoint(state, job, attempt)) {
    v1::Policy uncounted_restart;
    uncounted_restart.set_action(v1::ACTION_RESTART_JOB);
    uncounted_restart.set_uncounted(true);
    ApplyAction(state, job, uncounted_restart,
                {event,
                 absl::StrCat(TaskPrefix(job, rank), exit.message(),
                              " after resuming from a checkpoint that may lack its shard, so the "
                              "job starts without that"),
                 rank});
  } else {
    const JobEvent job_event = {
        event, TaskPrefix(job, rank) + exit.message(), rank, exit.code(),
        FromProto(attempt.end_time()) - FromProto(attempt.create_time()) < kBriefRun};
    RaiseEvent(state, job, job_event);
    const TaskCounts counts = TaskCountsOf(*job.record, task.role());
    if (counts.all_succeeded())
      RaiseEvent(state, job, {v1::EVENT_ROLE_COMPLETED, attempt.role() + " completed", rank});
    if (const int limit = job.RoleOf(rank).failure_limit();
        limit > 0 && counts.restarts >= limit && !interrupted) {
      RaiseEvent(state, job,
                 {v1::EVENT_ROLE_FAILING,
                  absl::StrCat(job_event.description, ", after ", counts.restarts - 1,
                               " restarts of its role"),
                  rank, exit.code()});
    }
  }
  // This also applies while the job is pausing or restarting: the tasks finished before the request
  // to stop reached them.
  if (IsDone(job)) Advance(state, job, Trigger::kComplete, "");
}

absl::Time RunDelays(State& state, LiveJob& job) {
  const auto& delays = [&]() -> const auto& { return job.record->troubles().delays(); };
  const auto is_due = [&](const v1::Delay& delay) {
    return DueTime(state, job, delay) <= state.now;
  };
  if (const auto due = std::find_if(delays().begin(), delays().end(), is_due);
      due != delays().end() && IsActive(job.record->phase())) {
    // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the original is dropped.
    const v1::Delay delay = *due;
    // One action covers all the tasks whose timeouts expired together.
    DropDelays(*job.record, [&](const v1::Delay& other) {
      return is_due(other) && other.policy().action() == delay.policy().action() &&
             (other.rank() == delay.rank() || other.policy().event() == v1::EVENT_TASK_PENDING);
    });
    state.Touch(job);
    ApplyAction(state, job, delay.policy(),
                {delay.policy().event(), delay.description(),
                 delay.rank() < 0 ? std::nullopt : std::optional(delay.rank())});
  }
  if (!IsActive(job.record->phase())) {
    DropDelays(*job.record, [](const v1::Delay& /*delay*/) { return true; });
  } else if (job.record->waits_for().empty()) {
    DelayPendingTasks(state, job);
  }
  absl::Time next = absl::InfiniteFuture();
  for (const v1::Delay& delay : delays()) next = std::min(next, DueTime(state, job, delay));
  return next;
}

void ConcludeIfStuck(State& state, LiveJob& job) {
  const v1::JobSpec& spec = job.spec();
  const v1::Job& record = *job.record;
  if (!IsActive(record.phase()) || !record.has_start_time() ||
      !record.troubles().delays().empty() || NextGang(state, spec, record))
    return;
  const TaskCounts counts = TaskCountsOf(record);
  if (counts.tasks == 0) return;
  const auto fail_for_too_few = [&](const std::string& whose, int succeeded, int needed) {
    Advance(state, job, Trigger::kFail,
            absl::StrCat(succeeded, " of ", whose, " tasks succeeded, and ", needed, " had to"));
  };
  for (int rank = 0; rank < record.tasks_size(); ++rank) {
    if (record.tasks(rank).state() == v1::TASK_STATE_PENDING)
      return Advance(state, job, Trigger::kFail,
                     TaskPrefix(job, rank) + "the tasks that it starts after have failed");
  }
  for (int role = 0; role < spec.roles_size(); ++role) {
    const v1::Role& role_spec = spec.roles(role);
    if (const int succeeded = TaskCountsOf(record, role).succeeded;
        succeeded < role_spec.successes_needed())
      return fail_for_too_few("the " + role_spec.name(), succeeded, role_spec.successes_needed());
  }
  const int needed = spec.completion().has_successes_needed() ? spec.completion().successes_needed()
                                                              : counts.tasks;
  counts.succeeded < needed ? fail_for_too_few("its", counts.succeeded, needed)
                            : Advance(state, job, Trigger::kComplete, "");
}

}  // namespace drover::core
