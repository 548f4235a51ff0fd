#include "master/core/jobs/dependencies.h"

#include <algorithm>

#include "common/base/status.h"
#include "common/model/dependency.h"
#include "master/core/experiments/experiments.h"
#include "master/core/jobs/jobs.h"

namespace drover::core {
namespace {

std::string DescribeOutcome(Reference reference, v1::Phase phase) {
  return absl::StrCat(reference.ToString(), phase == v1::PHASE_CANCELED ? " was " : " ",
                      PhaseName(phase));
}

// Returns what is left of a dependency on an array: nothing once it is met, and an error once it
// cannot be. A failure is recorded in the waiter, since a later master will not know of it.
absl::StatusOr<std::optional<Dependency>> RemainderOf(Dependency dependency,
                                                      const ArrayOutcome& outcome) {
  using Kind = Dependency::Kind;
  if (dependency.kind == Kind::kOk && (outcome.failed || outcome.canceled))
    return absl::FailedPreconditionError(absl::StrCat("a job of ", dependency.TargetName(),
                                                      outcome.failed ? " failed" : " was canceled",
                                                      ", and all had to complete"));
  if (dependency.kind == Kind::kFailed && outcome.failed) dependency.kind = Kind::kAny;
  if (outcome.unfinished) return dependency;
  if (dependency.kind != Kind::kFailed) return std::nullopt;
  return absl::FailedPreconditionError("no job of " + dependency.TargetName() +
                                       " failed, and one had to");
}

DependencyGraph& GraphOf(State& state, const Dependency& dependency) {
  return dependency.is_array ? state.array_dependencies : state.dependencies;
}

}  // namespace

absl::StatusOr<References> PendingDependencies(State& state, const v1::JobSpec& spec,
                                               const Submission& submission) {
  const std::map<Reference, v1::Phase>& finished = submission.finished;
  References pending;
  absl::btree_set<Dependency> seen;
  for (const std::string& text : spec.after()) {
    ASSIGN_OR_RETURN(const Dependency dependency, Dependency::Parse(text));
    if (!seen.insert(dependency).second) continue;
    const Reference target = dependency.target;
    if (dependency.is_array) {
      const ArrayOutcome& stored = submission.arrays.at(JobId{target.id});
      ArrayOutcome outcome = state.arrays.OutcomeOf(JobId{target.id}).value_or(ArrayOutcome());
      if (stored.unfinished && !outcome.unfinished)
        return absl::AbortedError(text + " has just finished");
      outcome.Add(stored);
      const absl::StatusOr<std::optional<Dependency>> rest = RemainderOf(dependency, outcome);
      if (!rest.ok()) return absl::FailedPreconditionError("after: " + MessageOf(rest.status()));
      if (*rest) pending.Add((*rest)->ToString());
    } else if (const auto ended = finished.find(target); ended == finished.end()) {
      const auto is_live = [](auto& live) {
        return IsFinished(live.record->phase()) ? absl::AbortedError("") : absl::OkStatus();
      };
      if (!WithTarget(state, target, is_live).ok()) {
        return absl::AbortedError(text + " has just finished");
      }
      pending.Add(dependency.ToString());
    } else if (!dependency.IsMetBy(ended->second)) {
      return absl::FailedPreconditionError(
          absl::StrCat("after: ", DescribeOutcome(target, ended->second), ", and it had to ",
                       dependency.verb()));
    }
  }
  return pending;
}

void AddDependencies(State& state, Reference waiter, const References& waits_for) {
  for (const std::string& text : waits_for) {
    const Dependency dependency = Dependency::Parse(text).value();
    GraphOf(state, dependency).Add(dependency.target, waiter);
  }
}

void EndDependencies(State& state, Reference ended, v1::Phase phase, const References& waits_for) {
  for (const std::string& text : waits_for) {
    const Dependency dependency = Dependency::Parse(text).value();
    GraphOf(state, dependency).Remove(dependency.target, ended);
  }
  for (const Reference waiting : state.dependencies.TakeWaiters(ended)) {
    WithTarget(state, waiting, [&](auto& waiter) {
      References& pending = *waiter.record->mutable_waits_for();
      state.Touch(waiter);
      // Comparing text spares a job with many dependencies from parsing them all at each end.
      for (const auto kind :
           {Dependency::Kind::kOk, Dependency::Kind::kAny, Dependency::Kind::kFailed}) {
        const Dependency dependency = {ended, kind};
        const auto found = std::find(pending.begin(), pending.end(), dependency.ToString());
        if (found == pending.end()) continue;
        pending.erase(found);
        if (!dependency.IsMetBy(phase))
          Advance(state, waiter, Trigger::kCancel,
                  absl::StrCat(DescribeOutcome(ended, phase), ", and it had to ", dependency.verb(),
                               " first"));
      }
      return absl::OkStatus();
    }).IgnoreError();
  }
}

void EndArrayJob(State& state, const v1::Job& job) {
  const JobId array{ArrayOf(job)};
  const ArrayOutcome before = state.arrays.OutcomeOf(array).value();
  const ArrayOutcome outcome = state.arrays.FinishJob(array, job.phase());
  if (outcome.unfinished && outcome.failed == before.failed && outcome.canceled == before.canceled)
    return;
  for (const Reference waiting : state.array_dependencies.TakeWaiters(array)) {
    WithTarget(state, waiting, [&](auto& waiter) {
      state.Touch(waiter);
      for (const std::string& text : std::exchange(*waiter.record->mutable_waits_for(), {})) {
        const Dependency dependency = Dependency::Parse(text).value();
        const bool concerned = dependency.is_array && dependency.target == array;
        const absl::StatusOr<std::optional<Dependency>> rest =
            concerned ? RemainderOf(dependency, outcome) : dependency;
        if (!rest.ok()) Advance(state, waiter, Trigger::kCancel, MessageOf(rest.status()));
        if (!rest.ok() || !*rest) continue;
        waiter.record->add_waits_for((*rest)->ToString());
        if (concerned) state.array_dependencies.Add(array, waiting);
      }
      return absl::OkStatus();
    }).IgnoreError();
  }
}

}  // namespace drover::core
