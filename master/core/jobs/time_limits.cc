#include "master/core/jobs/time_limits.h"

#include <algorithm>

#include "common/base/time.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"

namespace drover::core {
namespace {

// The exit code that timeout(1) uses.
constexpr int kTimedOutExitCode = 124;
// How long the first reports of a session may take to arrive.
constexpr absl::Duration kFirstReportsTimeout = absl::Seconds(2);
// How long to wait for a connected agent to say whether a task still runs.
constexpr absl::Duration kLimitCheckTimeout = absl::Minutes(1);

// Raises the event for the deadline and for the time limit, if `is_exceeded` returns true for the
// time at which it expires.
template <typename Predicate>
void RaiseExceededLimits(State& state, LiveJob& job, bool is_running, Predicate is_exceeded) {
  v1::Job& record = job.record;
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
    RaiseEvent(state, job,
               {.event = v1::EVENT_DEADLINE_PASSED,
                .description = "it reached its time limit of " + absl::FormatDuration(limit),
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
  absl::Time next = absl::InfiniteFuture();
  RaiseExceededLimits(state, job, job.attempts > 0, [&](absl::Time limit) {
    absl::Time overrun = limit;
    if (limit <= state.now && job.attempts > 0) {
      overrun = absl::InfiniteFuture();
      for (const v1::Task& task : job.record.tasks()) {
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

absl::Time StartReportDeadline(const State& state, const v1::Attempt& attempt) {
  const LiveAgent& agent = state.agents.at(attempt.agent());
  if (!agent.session) return absl::InfiniteFuture();
  return std::max(FromProto(agent.record.state_time()), state.listening_since) +
         kFirstReportsTimeout;
}

}  // namespace drover::core
