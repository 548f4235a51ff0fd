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

}  // namespace

absl::StatusOr<References> PendingDependencies(State& state, const v1::JobSpec& spec,
                                               const std::map<Reference, v1::Phase>& finished) {
  References pending;
  absl::btree_set<Dependency> seen;
  for (const std::string& text : spec.after()) {
    ASSIGN_OR_RETURN(const Dependency dependency, Dependency::Parse(text));
    if (!seen.insert(dependency).second) continue;
    const Reference target = dependency.target;
    if (const auto ended = finished.find(target); ended == finished.end()) {
      const auto is_live = [](auto& live) {
        return IsFinished(live.record.phase()) ? absl::AbortedError("") : absl::OkStatus();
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
  for (const std::string& text : waits_for)
    state.dependencies.Add(Dependency::Parse(text)->target, waiter);
}

void EndDependencies(State& state, Reference ended, v1::Phase phase, const References& waits_for) {
  for (const std::string& text : waits_for)
    state.dependencies.Remove(Dependency::Parse(text)->target, ended);
  for (const Reference waiting : state.dependencies.TakeWaiters(ended)) {
    WithTarget(state, waiting, [&](auto& waiter) {
      References& pending = *waiter.record.mutable_waits_for();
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

}  // namespace drover::core
