#pragma once

#include <absl/time/time.h>

#include <cstdint>

#include "master/scheduler/run_times.h"
#include "master/scheduler/shares.h"

namespace drover::scheduler {

// The order of a policy with `by_cost`. Costs are in slot-seconds, and the lowest goes first.
//
// A job costs its attained service, which is what its claimant's jobs have used so far, plus,
// unless it is preemptible, what it is expected to use. That halves for every day or so that it has
// waited. Between users, each adds a debt that is in proportion to their recent usage, which is the
// same however they divide their work into jobs.
class Costs {
 public:
  // The arguments must outlive this object.
  Costs(const Options& options, const Shares& shares, const RunTimeEstimator& run_times,
        const absl::Time& now)
      : usage_half_life_(options.usage_half_life),
        shares_(shares),
        run_times_(run_times),
        now_(now) {}

  // These two are logarithms of a waiting job's cost, in a form that waiting does not change. The
  // first leaves out the expected use, which is the same throughout a lane and changes as jobs end.
  double KeyInLane(const Job& job) const;
  double Key(const Job& job) const;
  double OfKey(double key) const;
  double OfWaiting(const Job& job) const { return OfKey(Key(job)); }
  // The cost of a claimant that has evictable jobs. It grows in steps.
  double OfRunning(const Claimant& claimant) const;
  absl::Time NextStep(const Claimant& claimant) const;
  // Takes a user's level.
  double Debt(double level) const;

 private:
  double Attained(const Claimant& claimant) const;
  double AttainedWithMinimum(const Claimant& claimant) const;

  absl::Duration usage_half_life_;
  const Shares& shares_;
  const RunTimeEstimator& run_times_;
  const absl::Time& now_;
};

// Returns the thousandths of a slot that a job of this size is charged for.
int64_t ServiceRate(int64_t slot_millis);

}  // namespace drover::scheduler
