#include "master/core/explain.h"

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "master/core/gang.h"
#include "master/core/lifecycle.h"

namespace drover::core {
namespace {

std::string WithReason(const std::string& reference, v1::Phase phase, const std::string& reason) {
  return absl::StrCat(reference, " is ", PhaseName(phase), reason.empty() ? "" : ": ", reason);
}

// Where the job's first live attempt is, with anything there that is worth knowing.
std::string Whereabouts(const State& state, const LiveJob& job) {
  const v1::Attempt* shown = nullptr;
  for (const v1::Task& task : job.record.tasks()) {
    const auto attempt = state.attempts.find(AttemptId{task.attempt_id()});
    if (attempt == state.attempts.end()) continue;
    const LiveAgent& agent = state.agents.at(attempt->second.agent());
    if (!agent.session) {
      return absl::StrCat("agent ", agent.name(), " is out of contact, and will count as lost in ",
                          RoughDuration(agent.lose_time - state.now));
    }
    if (shown == nullptr || !attempt->second.has_start_time()) shown = &attempt->second;
  }
  if (shown == nullptr) return "no task has started";
  if (shown->has_kill_time()) {
    return absl::StrCat(
        "a task on ", shown->agent(), " has been asked to stop, and is killed in ",
        RoughDuration(std::max(FromProto(shown->kill_time()) - state.now, absl::ZeroDuration())));
  }
  if (!shown->has_start_time()) {
    return absl::StrCat("a task is starting on ", shown->agent(), "; its log shows any image pull");
  }
  return job.attempts == 1 ? "it is on " + shown->agent() : Count(job.attempts, "task") + " run";
}

}  // namespace

std::string Why(const State& state, const LiveJob& job) {
  const v1::Job& record = job.record;
  const std::string reference = Reference(job.id()).ToString();
  if (!IsActive(record.phase())) {
    return absl::StrCat(WithReason(reference, record.phase(), record.reason()),
                        job.attempts > 0 ? "; " + Whereabouts(state, job) : "");
  }
  std::string wait;
  if (record.has_not_before()) {
    wait =
        absl::StrCat("it restarts in ", RoughDuration(FromProto(record.not_before()) - state.now),
                     " (", record.reason(), ")");
  } else if (job.stopping == 0 && NextGang(job.spec(), record)) {
    wait = job.pool->scheduler.Explain(job.id());
  }
  if (record.phase() == v1::PHASE_QUEUED) {
    return absl::StrCat(reference, " is queued in pool ", record.pool(), ": ", wait);
  }
  return absl::StrCat(WithReason(reference, record.phase(), Whereabouts(state, job)),
                      wait.empty() ? "" : "; a task is waiting: ", wait);
}

std::string Why(const State& state, const LiveExperiment& experiment) {
  const v1::Experiment& record = experiment.record;
  const LiveJob* waiting = nullptr;
  int64_t running = 0;
  for (const JobId id : experiment.trials) {
    const LiveJob& trial = state.jobs.at(id);
    if (trial.record.phase() == v1::PHASE_RUNNING) {
      ++running;
    } else if (waiting == nullptr || waiting->record.phase() == v1::PHASE_PAUSED) {
      waiting = &trial;
    }
  }
  std::string text = WithReason(
      Reference(experiment.id()).ToString(), record.phase(),
      IsActive(record.phase()) ? absl::StrCat(Count(running, "trial"), " running, ",
                                              std::ssize(experiment.trials) - running, " waiting")
                               : record.reason());
  if (IsActive(record.phase()) && record.trials_created() < record.trials_planned()) {
    absl::StrAppend(&text, ", ", record.trials_planned() - record.trials_created(),
                    " to come as max_concurrent_trials allows");
  }
  if (waiting != nullptr && record.phase() != v1::PHASE_PAUSED) {
    absl::StrAppend(&text, "\n", Why(state, *waiting));
  }
  return text;
}

}  // namespace drover::core
