#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "master/scheduler/costs.h"

namespace drover::scheduler {

// Orders jobs by entitlement: which waiting job is next, and which running job is evicted first. It
// knows nothing of nodes. Every change costs a few logarithmic steps for each level of the tree.
class ClaimantTree {
 public:
  // The arguments must outlive this object.
  ClaimantTree(const Options& options, Shares& shares, Matches& matches,
               RunTimeEstimator& run_times, const Costs& costs, const absl::Time& now)
      : options_(options),
        shares_(shares),
        matches_(matches),
        run_times_(run_times),
        costs_(costs),
        now_(now) {}

  // Adds a job that has no demand yet. `settings` is used only if the claimant has no other job.
  Job& Add(JobId id, const JobProperties& properties, const ClaimantSettings& settings);
  // The job must have no grants and no demand.
  void Remove(Job& job);
  Job& job(JobId id) { return *jobs_.at(id); }
  Job* FindJob(JobId id);
  Claimant* FindClaimant(ClaimantId id);
  void SetClaimantSettings(Claimant& claimant, const ClaimantSettings& settings);

  // Calls `change`, which may modify the job's `run`, `leaving`, `shielded` or nomination, and then
  // updates all usage and ranks. If `demand` is set, the job waits for that demand afterwards, or
  // for nothing if the pointer is null.
  void Update(Job& job, absl::FunctionRef<void()> change,
              std::optional<const Demand*> demand = std::nullopt);
  // Moves the claimant, its user and its queues behind their equally ranked siblings. This takes
  // effect at the next Update.
  void TakeTurn(Claimant& claimant);
  // Recomputes levels and ranks after a change to the pool's size, a quota or past usage.
  void Rerank(bool claimants_too);
  // The same for one user's waiting jobs, after a change to their expected run times.
  void RerankLanes(const Branch& account);
  // The same for the running claimants whose cost has grown, and when that next happens.
  void RerankCosts();
  absl::Time NextCostStep() const;

  // Returns the rank of a claimant that has a waiting job, among all such of its branch.
  Rank RankAmongLanes(const Claimant& claimant) const;
  // Returns the most entitled waiting job outside the blocked lanes, or null.
  Job* Next() const;
  // Makes Next skip the lane until EndPass.
  void Block(Lane& lane);
  // Unblocks all lanes. Drops the empty lanes if `sweep` is set, or if there are many lanes.
  void EndPass(bool sweep);

 private:
  // Hashes and compares claimants by identifier, so that their table needs no room for keys.
  struct ById {
    using is_transparent = void;
    static ClaimantId Id(ClaimantId id) { return id; }
    static ClaimantId Id(const std::unique_ptr<Claimant>& claimant) { return claimant->id; }
    size_t operator()(const auto& key) const { return absl::Hash<ClaimantId>()(Id(key)); }
    bool operator()(const auto& a, const auto& b) const { return Id(a) == Id(b); }
  };

  Lane& LaneFor(const Job& job, const Demand& demand);
  // Adds the job to the usage and counts of its claimant and branches, or with -1 takes it out.
  void Count(Job& job, int sign);
  // These move their argument to its current rank in the ready and evictable orders.
  void Reindex(Claimant& claimant);
  void ReindexEvictable(Claimant& claimant, const Rank& rank);
  void Reindex(Lane& lane);
  void ReindexLanes(const Branch& group);
  // Covers the branch and all its ancestors.
  void Reindex(Branch& group, bool new_levels);
  void ReindexOne(Branch& branch);

  const Options& options_;
  Shares& shares_;
  Matches& matches_;
  RunTimeEstimator& run_times_;
  const Costs& costs_;
  const absl::Time& now_;
  // Unlike a node_hash_map, this grows without reading every entry, which would miss the cache.
  absl::flat_hash_map<JobId, std::unique_ptr<Job>> jobs_;
  absl::flat_hash_set<std::unique_ptr<Claimant>, ById, ById> claimants_;
  // The claimants that have a running or nominated job.
  absl::flat_hash_set<Claimant*> active_claimants_;
  absl::btree_set<std::pair<absl::Time, ClaimantId>> cost_steps_;
  std::map<Lane::Key, Lane, Lane::Order> lanes_;
  std::vector<Lane*> blocked_;
  size_t sweep_at_ = 0;
  int64_t last_lane_serial_ = 0;
  double last_turn_ = 0;
};

// Returns the claimant's usage, without that of jobs that have been asked to stop.
const Resources& Staying(const Claimant& claimant);
// Whether the claimant would stay within its `max_slots` with `need` added.
bool WithinMaxSlots(const Claimant& claimant, const Resources& need);

}  // namespace drover::scheduler
