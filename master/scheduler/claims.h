#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/inlined_vector.h>
#include <absl/container/node_hash_map.h>

#include <map>
#include <optional>

#include "master/scheduler/types.h"

namespace drover::scheduler {

// The policy half of the scheduler: who is next, and who gives way first. It knows no nodes.
//
// Each policy gives a claimant a level, and lower is more entitled. Under fair share the level
// is slots held divided by weight. Under priority it is the priority. Under round robin all are
// level, and turns decide. Every change costs a few logarithmic steps.
class Claims {
 public:
  struct Rank {
    double level;
    int64_t turn;
    ClaimantId claimant;
    auto operator<=>(const Rank&) const = default;
  };

  // Jobs that ask for the same fit or fail alike, so a pass examines one of each shape.
  struct Shape {
    Demand demand;
    bool preemptible;
    auto operator<=>(const Shape&) const = default;
  };
  struct Lane {
    // Claimants whose oldest waiting job has this shape, and is within their `max_slots`.
    absl::btree_set<Rank> ready;
    int64_t jobs = 0;
  };
  using Lanes = std::map<Shape, Lane>;

  struct Holding {
    NodeId node;
    Resources used;
  };
  struct Job : Terms {
    // Its tasks have been asked to stop, so its room will come free.
    bool leaving = false;
    std::optional<Lanes::iterator> waiting_in;
    absl::InlinedVector<Holding, 1> holdings;
    int64_t slots = 0;
  };
  struct Claimant {
    Claim claim;
    int64_t turn = 0;
    int64_t jobs = 0;
    int64_t slots = 0;
    // Without those of leaving jobs.
    int64_t staying_slots = 0;
    absl::btree_set<JobId> waiting;
    absl::btree_set<JobId> evictable;
  };

  explicit Claims(Policy policy) : policy_(policy) {}

  // `claim` is used only if the claimant has no other job.
  void Add(JobId id, const Terms& terms, const Claim& claim);
  // The job must hold nothing.
  void Remove(JobId id);
  // Does nothing for a claimant without jobs.
  void SetClaim(ClaimantId id, const Claim& claim);

  // Queues the job for a demand, in place of any earlier one, or takes it out of the queue.
  void Want(JobId id, const Demand* demand);
  void Hold(JobId id, const Holding& holding);
  void Release(JobId id, const Holding& holding);
  void SetLeaving(JobId id, bool leaving);
  // Sends the claimant behind the others of its level.
  void TakeTurn(ClaimantId id);

  const Job& job(JobId id) const { return jobs_.at(id); }
  const Claimant& claimant(ClaimantId id) const { return claimants_.at(id); }
  const Lanes& lanes() const { return lanes_; }
  int64_t waiting_jobs() const { return waiting_jobs_; }

  // The claimant's level if it held `more` slots as well.
  double Level(const Claimant& claimant, int64_t more) const;
  // The newest preemptible job of the least entitled claimant, if that is above `level`.
  std::optional<JobId> NextVictim(double level) const;

 private:
  // Runs `change` with the claimant out of the orders, and then puts it back where it belongs.
  template <typename Change>
  void Relist(ClaimantId id, Change change);
  // The same for a job, keeping its claimant's totals right.
  template <typename Change>
  void Update(JobId id, Change change);
  void List(ClaimantId id, const Claimant& claimant, bool add);

  Policy policy_;
  absl::node_hash_map<JobId, Job> jobs_;
  absl::node_hash_map<ClaimantId, Claimant> claimants_;
  Lanes lanes_;
  // Claimants with evictable jobs.
  absl::btree_set<Rank> holders_;
  int64_t last_turn_ = 0;
  int64_t waiting_jobs_ = 0;
};

}  // namespace drover::scheduler
