#pragma once

#include <absl/functional/function_ref.h>
#include <absl/time/time.h>
#include <absl/types/span.h>

#include <optional>
#include <utility>

#include "master/scheduler/claimant_tree.h"

// Two jobs are compared where their paths from the root of the tree diverge. The queue, user or
// claimant that a job belongs to at that point is its "side". Priorities count unless the sides are
// queues.
//
// A waiting job may evict a running one
//   - that is spare;
//   - that is less urgent;
//   - whose queue is beyond what it deserves, if its own queue would stay within that;
//   - whose side is at a higher level than its own side will be once it runs; or
//   - that borrowed from its reservation, and has not become more entitled since.
//
// Under a policy with `by_cost`, costs take the place of levels within a queue, and a victim must
// cost twice as much as its evictor. A spare job evicts only spare jobs, by their sides' shares.
//
// The rule that compares levels could cause endless preemption, since a large victim leaves its
// side with less than the evictor's side had. So a job that had to compete for its room, or was
// evicted before, is shielded: it is evicted only if its side keeps more than the other side has
// now. Each such eviction raises the lowest share, so they terminate. Different rules could still
// undo each other's work. preemption.cc stops that with a backoff, during which a repeatedly
// evicted job evicts no other.
namespace drover::scheduler {

// How much it matters that a victim keeps running. The lowest tier is evicted first.
struct Tier {
  // False for a spare job.
  bool regular = true;
  bool same_queue = false;
  // The victim's priority, negated, if it is in the evictor's queue.
  int urgency = 0;
  bool same_user = false;
  // These are all negated: the level of the victim's side if that is another queue, the victim's
  // priority, and the level of its side without the victim.
  double queue_deficit = 0;
  int urgency_in_side = 0;
  double deficit_if_evicted = 0;

  auto operator<=>(const Tier&) const = default;
};

class Entitlement {
 public:
  // The arguments must outlive this object.
  Entitlement(const Options& options, const Shares& shares, const Costs& costs,
              const absl::Time& now)
      : options_(options), shares_(shares), costs_(costs), now_(now) {}

  // Whether the waiting `job` is strictly more entitled than the waiting `other`. Once either is
  // senior (see Job::senior_at), seniority decides in place of levels, after priority and what a
  // queue deserves.
  bool IsAhead(const Job& job, const Job& other) const;

  // Returns the victim's tier if `job` may evict it in addition to `chosen`, and otherwise nothing.
  std::optional<Tier> MayEvict(const Job& job, const Job& victim,
                               absl::Span<const Job* const> chosen = {}) const;

  // Whether the running `victim` may be stopped so that `job` can have its room, if it gets other
  // room at once.
  bool MayMove(const Job& job, const Job& victim) const;
  // Until then a running job is neither evicted nor moved, unless it is spare and the other is not.
  absl::Time ProtectedUntil(const Job& job) const;

  // Visits the jobs within `scope` that `job` may be able to evict, least entitled first, until
  // `visit` returns true. Returns whether it did. The job's borrowers and spare jobs are left to
  // the caller. `visit` must not change the tree.
  bool FindVictim(const Job& job, const Branch& scope,
                  absl::FunctionRef<bool(const Job&)> visit) const;

 private:
  struct Side;
  // Returns the sides of the two jobs.
  std::pair<Side, Side> SidesOf(const Job& first, const Job& second) const;
  double LevelWith(const Side& side, const Resources& change, int sign) const;
  double ShareWith(const Side& side, const Resources& change, int sign) const;
  // Zero unless the side is a user.
  double DebtOf(const Side& side) const;
  // A victim must cost more than this, with its side's debt.
  double CostToBeat(const Job& job, const Side& side) const;
  std::optional<Tier> MaySpareEvict(const Job& job, const Job& victim,
                                    const Resources& evicted) const;
  bool IsSenior(absl::Time senior_at, const Side& side) const;
  int PriorityOf(const Job& job) const;
  bool IsLeastUrgentOfQueue(const Job& job) const;

  const Options& options_;
  const Shares& shares_;
  const Costs& costs_;
  const absl::Time& now_;
};

}  // namespace drover::scheduler
