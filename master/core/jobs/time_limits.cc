#include "master/core/jobs/time_limits.h"

#include <algorithm>

#include "common/base/status.h"
#include "common/base/time.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/queues/scheduler_view.h"

namespace drover::core {
namespace {

// How long the first reports of a session may take to arrive.
constexpr absl::Duration kFirstReportsTimeout = absl::Seconds(2);
// How long to wait for a connected agent to say whether a task still runs.
constexpr absl::Duration kLimitCheckTimeout = absl::Minutes(1);

// The job goes behind those that have waited meanwhile. A trial stands where its experiment does.
void RequeueAtBack(State& state, LiveJob& job, const std::string& description) {
  v1::Policy policy;
  policy.set_action(v1::ACTION_RESTART_JOB);
  ApplyAction(state, job, policy, {v1::EVENT_EVICTED, description});
  if (job.experiment != nullptr) return;
  job.record->set_position(static_cast<double>(state.jobs.last_id()) + 0.5);
  job.pool->scheduler.SetClaimantSettings(ClaimantOf(job.id()), ClaimantSettingsOf(job));
}

// Sends the warning signal to the tasks that have yet to get it. Returns when that is due.
absl::Time SendWarningSignal(State& state, LiveJob& job) {
  const v1::JobSpec& spec = job.spec();
  if (!spec.has_warning_signal() || !spec.has_time_limit() || job.attempts == 0 ||
      !IsActive(job.record->phase()))
    return absl::InfiniteFuture();
  const absl::Time limit = FromProto(job.record->run_start_time()) + FromProto(spec.time_limit());
  if (const absl::Time due = limit - FromProto(spec.warning_signal().before()); due > state.now)
    return due;
  for (const v1::Task& task : job.record->tasks()) {
    if (!IsLive(task)) continue;
    v1::Attempt& attempt = state.attempts.at(AttemptId{task.attempt_id()});
    const LiveAgent* agent = state.agents.Find(attempt.agent());
    if (attempt.has_signal_time() || !attempt.has_start_time() || attempt.has_end_time() ||
        agent == nullptr || !agent->session)
      continue;
    *attempt.mutable_signal_time() = ToProto(state.now);
    state.Touch(attempt);
    v1::MasterMessage message;
    v1::Notice& notice = *message.mutable_notice();
    notice.set_attempt_id(attempt.id());
    notice.set_signal(spec.warning_signal().name());
    notice.set_text(absl::StrCat("its time limit is near, so it gets SIG", notice.signal()));
    state.Send(*agent, std::move(message));
  }
  return absl::InfiniteFuture();
}

void SetTimeLimit(State& state, LiveJob& job, SharedSpec& spec) {
  const bool longer = LongestRunOf(*spec.spec) > LongestRunOf(job.spec());
  state.jobs.SetSpec(job, spec);
  job.pool->scheduler.SetTimeLimit(job.id(), LongestRunOf(job.spec()));
  for (const v1::Task& task : job.record->tasks()) {
    if (!longer || !IsLive(task)) continue;
    v1::Attempt& attempt = state.attempts.at(AttemptId{task.attempt_id()});
    attempt.clear_signal_time();
    state.Touch(attempt);
  }
  state.Touch(job);
}

// Raises the event for the deadline and for the time limit, if `is_exceeded` returns true for the
// time at which it expires.
template <typename Predicate>
void RaiseExceededLimits(State& state, LiveJob& job, bool is_running, Predicate is_exceeded) {
  v1::Job& record = *job.record;
  if (job.spec().has_deadline() && record.has_start_time() && !record.deadline_passed() &&
      is_exceeded(FromProto(record.start_time()) + FromProto(job.spec().deadline()))) {
    record.set_deadline_passed(true);
    state.Touch(job);
    RaiseEvent(state, job,
               {.event = v1::EVENT_DEADLINE_PASSED, .description = "its deadline passed"});
  }
  if (const absl::Duration limit = FromProto(job.spec().time_limit());
      job.spec().has_time_limit() && is_running &&
      (IsActive(record.phase()) || record.lingering()) &&
      is_exceeded(FromProto(record.run_start_time()) + limit)) {
    state.Touch(job);
    if (record.lingering()) StopTasks(state, job);
    const std::string description = "it reached its time limit of " + absl::FormatDuration(limit);
    if (job.spec().requeue_at_time_limit()) return RequeueAtBack(state, job, description);
    RaiseEvent(state, job,
               {.event = v1::EVENT_DEADLINE_PASSED,
                .description = description,
                .exit_code = kTimedOutExitCode});
  }
}

// Returns the time from which the attempt counts as having run beyond `limit`. Asks its agent if
// that is not known yet.
absl::Time TimeOfOverrun(State& state, const v1::Attempt& attempt, absl::Time limit) {
  if (attempt.has_end_time())
    return FromProto(attempt.end_time()) > limit ? limit : absl::InfiniteFuture();
  if (attempt.agent().empty()) return limit;
  const absl::Time reported_by = std::max(StartReportDeadline(state, attempt), limit);
  const LiveAgent& agent = state.agents.at(attempt.agent());
  if (!attempt.has_start_time()) return reported_by;
  LimitCheck& check = state.attempts.LimitCheckOf(AttemptId{attempt.id()});
  if (check.confirmed_time >= limit) return limit;
  if (std::exchange(check.asked_session, agent.session) != agent.session) {
    v1::MasterMessage message;
    message.mutable_confirm()->set_attempt_id(attempt.id());
    message.mutable_confirm()->set_at_once(true);
    state.Send(agent, std::move(message));
  }
  return reported_by + kLimitCheckTimeout;
}

}  // namespace

absl::Time EnforceTimeLimits(State& state, LiveJob& job) {
  absl::Time next = SendWarningSignal(state, job);
  RaiseExceededLimits(state, job, job.attempts > 0, [&](absl::Time limit) {
    absl::Time overrun = limit;
    if (limit <= state.now && job.attempts > 0) {
      overrun = absl::InfiniteFuture();
      for (const v1::Task& task : job.record->tasks()) {
        if (IsLive(task))
          overrun = std::min(
              overrun,
              TimeOfOverrun(state, state.attempts.at(AttemptId{task.attempt_id()}), limit));
      }
    }
    if (overrun > state.now) next = std::min(next, overrun);
    return overrun <= state.now;
  });
  return next;
}

void EnforceTimeLimitsAtEnd(State& state, LiveJob& job, const v1::Attempt& attempt) {
  RaiseExceededLimits(state, job, /*is_running=*/true,
                      [&](absl::Time limit) { return FromProto(attempt.end_time()) > limit; });
}

v1::Exit RequeueIfWarned(State& state, LiveJob& job, v1::Attempt& attempt, v1::Exit exit) {
  if (!job.spec().requeue_at_time_limit() || !attempt.has_signal_time() || attempt.has_kill_time())
    return exit;
  // The signal may have crossed the report of an end.
  if (attempt.has_end_time() && FromProto(attempt.end_time()) < FromProto(attempt.signal_time()))
    return exit;
  const bool saved = FromProto(job.record->checkpoint_time()) >= FromProto(attempt.signal_time());
  if (OutcomeOf(exit) == v1::EVENT_TASK_COMPLETED && !saved) return exit;
  const std::string description = "it stopped when it was warned of its time limit";
  RequeueAtBack(state, job, description);
  StopAttempt(state, job, AttemptId{attempt.id()}, description, absl::ZeroDuration());
  exit.set_reason(v1::EXIT_REASON_STOPPED);
  return exit;
}

absl::Status ChangeTimeLimit(State& state, Reference target, absl::Duration limit,
                             bool may_delay_others) {
  std::vector<LiveJob*> jobs;
  LiveExperiment* experiment =
      target.is_job() ? nullptr : state.experiments.Find(ExperimentId{target.id});
  if (experiment != nullptr) {
    for (const JobId id : experiment->trials) jobs.push_back(&state.jobs.at(id));
  } else if (LiveJob* job = target.is_job() ? state.jobs.Find(JobId{target.id}) : nullptr) {
    jobs = {job};
  } else {
    return absl::NotFoundError(target.ToString() + " is not live");
  }
  v1::JobSpec spec = experiment != nullptr ? experiment->spec->trial() : jobs.front()->spec();
  spec.clear_time_limit();
  if (limit > absl::ZeroDuration()) {
    *spec.mutable_time_limit() = ToProto(limit);
  } else {
    spec.clear_requeue_at_time_limit();
    spec.clear_warning_signal();
  }
  if (spec.has_time_limit() && limit <= FromProto(spec.warning_signal().before()))
    return Invalid("the time limit must be over ",
                   absl::FormatDuration(FromProto(spec.warning_signal().before())),
                   ", since --signal comes that long before it");
  // The job may have started early, on the promise that it would end in time.
  for (const LiveJob* job : jobs) {
    if (!may_delay_others && LongestRunOf(spec) > LongestRunOf(job->spec()) &&
        job->pool->scheduler.IsAwaited(job->id()))
      return absl::PermissionDeniedError("a waiting job has reserved the room of " +
                                         Reference(job->id()).ToString() +
                                         ", so only an admin may give it more time now");
  }
  if (experiment != nullptr) state.experiments.SetTrialSpec(*experiment, spec);
  for (LiveJob* job : jobs) SetTimeLimit(state, *job, state.specs.Share(spec));
  return absl::OkStatus();
}

absl::Time StartReportDeadline(const State& state, const v1::Attempt& attempt) {
  const LiveAgent& agent = state.agents.at(attempt.agent());
  if (!agent.session) return absl::InfiniteFuture();
  return std::max(FromProto(agent.record.state_time()), state.listening_since) +
         kFirstReportsTimeout;
}

}  // namespace drover::core
