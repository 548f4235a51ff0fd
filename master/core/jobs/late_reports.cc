#include "master/core/jobs/late_reports.h"

#include <algorithm>

#include "common/base/time.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/checkpoints.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/nodes/agents.h"
#include "master/core/nodes/availability.h"

namespace drover::core {
namespace {

// Returns whether the job's record still has all tasks of the attempt's run. A job that spans
// agents keeps only its first task while it waits.
bool HasAllTasksOfRun(const v1::JobSpec& spec, const v1::Job& job, const v1::Attempt& attempt) {
  return !spec.roles(0).may_span() || job.tasks_size() > 1 || attempt.host().empty();
}

bool IsReplaced(const v1::Job& job, const v1::Attempt& attempt) {
  return attempt.id() < job.run_first_attempt() || attempt.rank() >= job.tasks_size() ||
         job.tasks(attempt.rank()).attempt_id() != attempt.id();
}

// Returns whether the attempt's end would have counted as a success if it had been reported at
// once.
bool WasSuccess(const v1::JobSpec& spec, const v1::Job& job, const v1::Attempt& attempt) {
  const absl::Time end = FromProto(attempt.end_time());
  const v1::Action action =
      MatchPolicy(spec, &job.tasks(attempt.rank()), {v1::EVENT_TASK_COMPLETED}).immediate.action();
  return OutcomeOf(attempt.exit()) == v1::EVENT_TASK_COMPLETED &&
         (action == v1::ACTION_IGNORE || action == v1::ACTION_COMPLETE) &&
         (!spec.has_time_limit() ||
          end <= FromProto(job.run_start_time()) + FromProto(spec.time_limit())) &&
         (!spec.has_deadline() || end <= FromProto(job.start_time()) + FromProto(spec.deadline()));
}

// Marks the attempt's task as succeeded. Returns whether all of the job's tasks have now succeeded.
bool MarkTaskSucceeded(v1::Job& job, const v1::Attempt& attempt) {
  job.mutable_tasks(attempt.rank())->set_succeeded(true);
  auto& tasks = *job.mutable_tasks();
  const bool all_succeeded = std::all_of(tasks.begin(), tasks.end(), [](const v1::Task& task) {
    return task.succeeded() || task.state() == v1::TASK_STATE_REMOVED;
  });
  for (v1::Task& task : tasks) {
    if (all_succeeded && task.succeeded()) task.set_state(v1::TASK_STATE_SUCCEEDED);
  }
  return all_succeeded;
}

void ReviseLiveJob(State& state, LiveJob& job, const v1::Attempt& attempt) {
  if (IsEnding(job.record->phase())) return;
  job.last_end = FromProto(attempt.end_time());
  if (MarkTaskSucceeded(*job.record, attempt)) {
    job.last_end_report_nanos = absl::ToUnixNanos(state.now);
    Advance(state, job, Trigger::kComplete, "");
  } else if (job.attempts > 0 && IsActive(job.record->phase()) && !attempt.has_kill_time()) {
    TaskEnded(state, job, attempt);
  }
}

// Completes a job that failed only because the attempt was lost and it could not restart. A trial
// is left alone, since its experiment has already counted the failure.
void ReviseFinishedJob(v1::Job& job, const v1::Attempt& attempt) {
  if (job.phase() != v1::PHASE_FAILED || job.has_trial() || !MarkTaskSucceeded(job, attempt))
    return;
  job.set_phase(v1::PHASE_COMPLETED);
  job.set_exit_code(0);
  job.clear_reason();
  *job.mutable_end_time() = attempt.end_time();
}

void ApplyLateReport(State& state, LiveJob* live, StoredAttempt& stored, const v1::Report& report) {
  v1::Attempt& attempt = stored.attempt;
  v1::Job& job = live != nullptr ? *live->record : stored.job;
  const bool has_all_tasks = HasAllTasksOfRun(stored.spec, job, attempt);
  const bool current = has_all_tasks && !IsReplaced(job, attempt);
  for (const v1::ReportEntry& entry : report.entries()) {
    if (!AdvanceOffset(entry, attempt)) continue;
    if (current && live != nullptr) {
      ApplyEntry(state, *live, attempt, entry);
    } else if (!entry.checkpoint().empty() && has_all_tasks && !IsSharded(stored.spec, job)) {
      RecordOldCheckpoint(state, stored, entry);
    }
  }
  if (report.has_exit()) attempt.clear_end_time();
  v1::Report times = report;
  report.has_exit() ? void(times.mutable_since_end()) : times.clear_since_end();
  ApplyReportedTimes(state, times, attempt);
  if (report.has_exit()) {
    *attempt.mutable_exit() = report.exit();
    attempt.mutable_exit()->mutable_message()->append(", after its agent had been given up");
    attempt.clear_given_up();
    auto& given_up = *job.mutable_troubles()->mutable_given_up_attempts();
    given_up.erase(std::remove(given_up.begin(), given_up.end(), attempt.id()), given_up.end());
    attempt.set_log_bytes(report.log_offset());
    ApplyRemains(state, stored.spec, job, attempt, report.remains());
    if (current && WasSuccess(stored.spec, job, attempt))
      live != nullptr ? ReviseLiveJob(state, *live, attempt) : ReviseFinishedJob(job, attempt);
  }
  state.effects.changes.attempts[AttemptId{attempt.id()}] = attempt;
  if (live != nullptr) return state.Touch(*live);
  job.set_revision(job.revision() + 1);
  state.effects.changes.jobs[JobId{job.id()}] = job;
}

}  // namespace

bool HandleLateReport(State& state, LiveAgent& agent, const v1::Report& report,
                      std::optional<StoredAttempt> stored) {
  const AttemptId id{report.attempt_id()};
  if (stored && stored->attempt.agent() == agent.name()) {
    auto* live = state.jobs.Find(JobId{stored->job.id()});
    const bool is_live = live != nullptr;
    if (!stored->attempt.has_exit() || state.effects.changes.attempts.contains(id) ||
        (!is_live && (!IsFinished(stored->job.phase()) || stored->job.lingering() ||
                      state.effects.changes.jobs.contains(JobId{stored->job.id()}))))
      return false;
    // If it was not given up, the master already has its end, and only the acknowledgement was
    // lost.
    if (stored->attempt.given_up())
      ApplyLateReport(state, is_live ? live : nullptr, *stored, report);
  }
  if (report.has_exit() && agent.stale.erase(id) > 0) UpdateNode(agent);
  state.Send(agent, AckOf(report));
  return true;
}

}  // namespace drover::core
