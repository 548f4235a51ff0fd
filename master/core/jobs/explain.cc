#include "master/core/jobs/explain.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/model/dependency.h"
#include "master/core/jobs/failure_attribution.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/lifecycle.h"
#include "master/core/jobs/liveness.h"
#include "master/core/jobs/spares.h"
#include "master/core/jobs/tasks.h"
#include "master/core/nodes/provisioning.h"

namespace drover::core {
namespace {

std::string WithReason(const std::string& reference, v1::Phase phase, const std::string& reason) {
  return absl::StrCat(reference, " is ", PhaseName(phase), reason.empty() ? "" : ": ", reason);
}

// Describes where one of the job's live attempts is and what holds it up, preferring an attempt
// that has a problem.
std::string DescribeLocation(const State& state, const LiveJob& job) {
  const v1::Attempt* shown = nullptr;
  for (const v1::Task& task : job.record->tasks()) {
    auto* attempt = state.attempts.Find(AttemptId{task.attempt_id()});
    if (attempt == nullptr) continue;
    const LiveAgent& agent = state.agents.at(attempt->agent());
    if (!agent.session && state.agents.MostAreDisconnected())
      return absl::StrCat(
          "agent ", agent.name(),
          " is out of contact, as most agents are, so the master suspects its own link");
    if (!agent.session) {
      return absl::StrCat("agent ", agent.name(), " is out of contact, and will count as lost in ",
                          RoughDuration(agent.lose_time - state.now));
    }
    if (shown == nullptr || (!attempt->has_start_time() && shown->waiting_for().empty()))
      shown = attempt;
  }
  if (shown == nullptr) return "no task has started";
  if (shown->has_kill_time()) {
    return absl::StrCat(
        "a task on ", shown->agent(), " has been asked to stop, and is killed in ",
        RoughDuration(std::max(FromProto(shown->kill_time()) - state.now, absl::ZeroDuration())));
  }
  if (shown->released()) return "its output and files are being stored";
  if (!shown->has_start_time()) {
    return absl::StrCat("a task is starting on ", shown->agent(),
                        shown->waiting_for().empty() ? "" : ", and waits for ",
                        shown->waiting_for());
  }
  return job.attempts == 1 ? "it is on " + shown->agent() : Count(job.attempts, "task") + " run";
}

std::string DescribeDependencies(const References& waits_for) {
  constexpr int kMaxNamed = 5;
  const int named = std::min(waits_for.size(), kMaxNamed);
  std::string text = "it waits for ";
  for (int i = 0; i < named; ++i) {
    const Dependency dependency = Dependency::Parse(waits_for[i]).value();
    const bool last = i + 1 == named;
    text += dependency.TargetName();
    if (last && named < waits_for.size())
      absl::StrAppend(&text, " and ", waits_for.size() - named, " more");
    if (last || Dependency::Parse(waits_for[i + 1])->kind != dependency.kind)
      absl::StrAppend(&text, " to ", dependency.verb());
    if (!last) text += ", ";
  }
  return text;
}

// Describes what a job with no demand in the scheduler waits for. Returns an empty string if none
// of its tasks waits.
std::string DescribeWaitWithoutDemand(const State& state, const LiveJob& job) {
  for (const v1::Delay& delay : job.record->troubles().delays()) {
    if (delay.policy().event() == v1::EVENT_TASK_PENDING && job.attempts > 0) continue;
    return absl::StrCat("a policy acts in ", RoughDuration(FromProto(delay.time()) - state.now),
                        ", for ", delay.description());
  }
  for (const v1::Task& task : job.record->tasks()) {
    if (task.state() != v1::TASK_STATE_PENDING) continue;
    const v1::Role& role = job.spec().roles(task.role());
    if (role.max_running() > 0 && RolesThatMayStart(job.spec(), *job.record)[task.role()])
      return absl::StrCat(role.name(), " may run only ", Count(role.max_running(), "task"),
                          " at once");
    return absl::StrCat(role.name(), " starts after ",
                        absl::StrJoin(role.start_after(), role.start_after_any() ? " or " : " and ",
                                      [](std::string* text, const v1::StartCondition& condition) {
                                        absl::StrAppend(
                                            text, condition.role(),
                                            condition.completed() ? " has completed" : " is ready");
                                      }));
  }
  return "";
}

bool IsVisible(const LiveJob& job, const ExplainOptions& options) {
  return !options.can_see || options.can_see(job.spec().workspace());
}

std::string DescribeBlocker(const State& state, const LiveJob& job) {
  if (job.attempts == 0) return "has room reserved";
  if (job.stopping > 0) return "stopping";
  const scheduler::Options& options = job.pool->settings.scheduler;
  const absl::Duration run = state.now - FromProto(job.record->run_start_time());
  const bool is_protected =
      job.spec().preemptible() && options.preempts() && run < options.min_run_time;
  return absl::StrCat("running for ", RoughDuration(run),
                      is_protected
                          ? ", and by min_run_time not to be preempted or moved for another " +
                                RoughDuration(options.min_run_time - run)
                          : "");
}

void AddBlockers(const State& state, const LiveJob& job, const std::vector<JobId>& blockers,
                 const ExplainOptions& options, v1::ExplainResponse& response) {
  constexpr int kMaxNamed = 5;
  std::set<JobId> seen = {job.id()};
  std::vector<std::string> parts;
  int64_t unnamed = 0;
  for (const JobId id : blockers) {
    if (!seen.insert(RealJobOf(id)).second) continue;
    const LiveJob& other = state.jobs.at(RealJobOf(id));
    if (!IsVisible(other, options) || response.blockers_size() == kMaxNamed) {
      ++unnamed;
      continue;
    }
    response.add_blockers(Reference(other.id()).ToString());
    parts.push_back(absl::StrCat(Reference(other.id()).ToString(), " (", *other.owner, "'s, ",
                                 DescribeBlocker(state, other), ")"));
  }
  if (unnamed > 0) parts.push_back(Count(unnamed, "other job"));
  if (!parts.empty())
    absl::StrAppend(response.mutable_explanation(), "\nin its way: ", absl::StrJoin(parts, ", "));
}

void AddAdvice(const State& state, const LiveJob& job, const ExplainOptions& options,
               v1::ExplainResponse& response) {
  std::string& text = *response.mutable_explanation();
  if (const std::optional<absl::Time> guess = response.has_estimated_start()
                                                  ? std::nullopt
                                                  : job.pool->scheduler.GuessStart(job.id())) {
    *response.mutable_guessed_start() = ToProto(*guess);
    absl::StrAppend(&text, "; it may start in about ",
                    RoughDuration(std::max(*guess - state.now, absl::Seconds(1))),
                    " (a guess, from how long earlier jobs ran)");
  }
  const scheduler::Advice advice = job.pool->scheduler.Advise(job.id());
  AddBlockers(state, job, advice.blockers, options, response);
  if (!advice.remedies.empty())
    absl::StrAppend(&text,
                    "\nwhat would start it sooner: ", absl::StrJoin(advice.remedies, "; or "));
}

scheduler::Explanation ExplainWait(const State& state, const LiveJob& job,
                                   const ExplainOptions& options) {
  const v1::Job& record = *job.record;
  if (!record.waits_for().empty()) return {DescribeDependencies(record.waits_for())};
  if (record.has_not_before()) {
    return {absl::StrCat("it restarts in ",
                         RoughDuration(FromProto(record.not_before()) - state.now), " (",
                         record.reason(), ")")};
  }
  if (const JobId array{ArrayOf(record)}; state.arrays.WaitsForTurn(array, job.id()))
    return {absl::StrCat(ArrayReference(array), " may run only ",
                         Count(job.spec().array_limit(), "job"), " at once")};
  if (CountTasks(record) == 0) return {"it has been scaled to no tasks"};
  const std::optional<Gang> gang = NextGang(state, job.spec(), *job.record);
  if (job.stopping > 0) return {};
  if (!gang) return {DescribeWaitWithoutDemand(state, job)};
  if (gang->spare) return {"it is beyond the job's minimum, and takes only idle room"};
  scheduler::Explanation explanation = job.pool->scheduler.Explain(job.id(), [&](JobId id) {
    const LiveJob& other = state.jobs.at(RealJobOf(id));
    return IsVisible(other, options) ? Reference(other.id()).ToString() : "another job";
  });
  if (record.troubles().has_unfit_until())
    absl::StrAppend(&explanation.cause, "; for now it avoids ",
                    absl::StrJoin(record.troubles().unfit_agents(), ", "),
                    ", which may have failed it");
  if (const std::string provider_status = ProviderStatus(state, *job.pool);
      !provider_status.empty())
    explanation.cause += "; " + provider_status;
  return explanation;
}

}  // namespace

v1::ExplainResponse ExplainWork(const State& state, const LiveJob& job,
                                const ExplainOptions& options) {
  const v1::Job& record = *job.record;
  const std::string reference = Reference(job.id()).ToString();
  v1::ExplainResponse response;
  std::string& text = *response.mutable_explanation();
  if (!IsActive(record.phase())) {
    text = absl::StrCat(WithReason(reference, record.phase(), record.reason()),
                        job.attempts > 0 ? "; " + DescribeLocation(state, job) : "");
    return response;
  }
  if (job.spec().unmanaged()) {
    text = WithReason(reference, record.phase(), "it is unmanaged, and only recorded here");
    return response;
  }
  if (const std::string pending_failure = DescribePendingFailure(job); !pending_failure.empty()) {
    text = absl::StrCat(WithReason(reference, record.phase(), pending_failure), "; ",
                        DescribeLocation(state, job));
    return response;
  }
  if (const std::string liveness = DescribeLiveness(state, job); !liveness.empty()) {
    text = absl::StrCat(WithReason(reference, record.phase(), liveness), "; ",
                        DescribeLocation(state, job));
    return response;
  }
  const scheduler::Explanation wait = ExplainWait(state, job, options);
  if (record.phase() == v1::PHASE_QUEUED) {
    text = absl::StrCat(reference, " is queued in pool ", job.pool->settings.name,
                        wait.position.empty() ? "" : ", at " + wait.position, ": ", wait.cause);
  } else {
    text = absl::StrCat(WithReason(reference, record.phase(), DescribeLocation(state, job)),
                        wait.cause.empty() ? "" : "; a task is waiting: ", wait.cause);
  }
  if (wait.start) {
    *response.mutable_estimated_start() = ToProto(*wait.start);
    absl::StrAppend(&text, "; it should start within ", RoughDuration(*wait.start - state.now));
  }
  if (options.advice) AddAdvice(state, job, options, response);
  return response;
}

v1::ExplainResponse ExplainWork(const State& state, const LiveExperiment& experiment,
                                const ExplainOptions& options) {
  const v1::Experiment& record = *experiment.record;
  v1::ExplainResponse response;
  if (IsActive(record.phase()) && !record.waits_for().empty()) {
    response.set_explanation(WithReason(Reference(experiment.id()).ToString(), record.phase(),
                                        DescribeDependencies(record.waits_for())));
    return response;
  }
  const LiveJob* waiting = nullptr;
  int64_t running = 0;
  for (const JobId id : experiment.trials) {
    const LiveJob& trial = state.jobs.at(id);
    if (trial.record->phase() == v1::PHASE_RUNNING) {
      ++running;
    } else if (waiting == nullptr || waiting->record->phase() == v1::PHASE_PAUSED) {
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
                    experiment.searcher.is_external()
                        ? " to come when they are added"
                        : " to come as max_concurrent_trials and the searcher allow");
  }
  if (waiting != nullptr && record.phase() != v1::PHASE_PAUSED) {
    response = ExplainWork(state, *waiting, options);
    absl::StrAppend(&text, "\n", response.explanation());
  }
  response.set_explanation(text);
  return response;
}

}  // namespace drover::core
