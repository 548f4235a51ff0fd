#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <vector>

#include "master/scheduler/claims.h"
#include "master/scheduler/node_index.h"
#include "master/scheduler/types.h"

namespace drover::scheduler {

// Decides what runs where in one pool. It is deterministic, and not thread-safe.
//
// The caller says what changed, and then asks for a plan. A pass goes through the waiting jobs in
// order of entitlement (claims.h). Each one starts if it fits (fit.h). If not, it reserves room
// that is coming free, preempting if it must (preemption.cc), or it blocks its shape for the pass.
// Reservations last for one pass, so there are none to store, restore or cancel.
class Scheduler {
 public:
  explicit Scheduler(const Options& options) : options_(options), claims_(options.policy) {}

  // Adds or changes a node. Nothing new starts on one that is not online.
  void SetNode(NodeId id, const Resources& capacity, Traits traits, bool online);
  // Every grant on the node must have been released.
  void RemoveNode(NodeId id);

  // A job is known from AddJob until RemoveJob, by when it must hold nothing.
  void AddJob(JobId id, const Terms& terms, const Claim& claim);
  void RemoveJob(JobId id);
  void SetClaim(ClaimantId id, const Claim& claim);

  // Says what the job waits for. A placement meets the demand and ends the wait.
  void Want(JobId id, const std::optional<Demand>& demand);
  // Records a grant from before a restart.
  void Hold(JobId id, const Grant& grant);
  void Release(JobId id, const Grant& grant);
  // All that the job holds will soon be released. A plan implies this for its victims.
  void MarkLeaving(JobId id);

  // The grants in the plan are held from now on. Costs nothing if nothing changed.
  Plan Schedule();

  // Why a job that has a demand is still waiting.
  std::string Explain(JobId id);
  // Why the demand would not fit even if the pool were idle, or nothing if it would.
  std::optional<std::string> NeverFits(const Demand& demand);

  const Options& options() const { return options_; }
  const NodeIndex& nodes() const { return now_; }
  int64_t waiting_jobs() const { return claims_.waiting_jobs(); }

 private:
  struct Reservation {
    JobId job;
    Demand demand;
    std::vector<Grant> grants;
  };

  // Returns false if the job neither starts nor gets a reservation.
  bool Serve(JobId id, Plan& plan, std::vector<Reservation>& reservations);
  bool BehindBarrier(const Claims::Shape& shape, int priority) const;
  // Finds room in `soon_`, evicting as few jobs as will do. If there is none, evicts nobody.
  std::vector<Grant> MakeRoom(JobId id, const Demand& demand, Plan& plan);
  void SetLeaving(JobId id, bool leaving);
  std::vector<int> FreeSlots(const Grant& grant) const;

  Options options_;
  Claims claims_;
  // The room there is now, once leaving jobs have left, and in an idle pool.
  NodeIndex now_;
  NodeIndex soon_;
  NodeIndex idle_;
  absl::flat_hash_map<NodeId, std::vector<bool>> slot_taken_;
  bool changed_ = false;

  // What the last pass found. Under the priority policy, the barrier is the most urgent job that
  // could run in this pool and is waiting. Less urgent ones must not take the room it needs.
  struct Barrier {
    JobId job;
    int priority;
  };
  std::optional<Barrier> barrier_;
  std::vector<JobId> reserved_;
};

}  // namespace drover::scheduler
