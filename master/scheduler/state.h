#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "master/scheduler/constraints.h"
#include "master/scheduler/entitlement.h"

// The state of one pool's scheduler. It is private to the files of this folder.
namespace drover::scheduler {

// The tasks that run on a node, and the tasks that room is held for there.
struct NodeUse {
  struct Occupant {
    Job* job;
    Grant grant;
    // Where else the task could run. Null unless it is a preemptible job's only one, and has no
    // constraint.
    std::shared_ptr<const Match> match;
  };
  // Room for a job that is being moved here.
  struct Arrival {
    JobId job;
    Resources need;
    std::shared_ptr<const Match> match;
  };
  // One task's part of a hold.
  struct HeldTask {
    Hold* hold;
    Resources need;
    std::shared_ptr<const Match> match;
    int shape;
  };

  bool has_holds() const { return !held_tasks.empty() || !arrivals.empty(); }

  std::vector<Occupant> occupants;
  std::vector<HeldTask> held_tasks;
  std::vector<Arrival> arrivals;
};

struct State {
  explicit State(Options pool_options) : options(std::move(pool_options)) {}

  NodeUse& use(NodeId id) { return uses[Raw(id)]; }
  void Update(Job& job, absl::FunctionRef<void()> change,
              std::optional<const Demand*> demand = std::nullopt) {
    claimants.Update(job, change, demand);
  }

  // Gives a grant to a job. It must be called within Update.
  void Occupy(Job& job, const Grant& grant, std::shared_ptr<const Match> match);
  void Vacate(Job& job, const Grant& grant);
  void SetLeaving(Job& job, bool leaving);
  // Notes that a node may have more room than it had.
  void NoteRoom(NodeId id);

  std::vector<const NodeUse::Occupant*> TasksSelectedBy(const Constraint& constraint) const;
  Peers PeersOf(const Request& request) const;
  // Whether a required constraint of `job` counts on `other` staying where it is.
  bool NeedsAsPeer(const Job& job, const Job& other) const;
  // Whether to try to make room for the job. A plan does so only a few times, so that it ends even
  // if the job's nominations keep being dropped.
  bool MayNominate(const Job& job) const;

  // Whether the lane's jobs could run if the pool were idle.
  bool IsPossible(Lane& lane, Branch* account);
  // Returns the limit that `need` would exceed even if nothing else ran, if any.
  std::optional<Shares::Excess> ExceedsAlone(Branch& group, Branch* account,
                                             const Resources& need) const;

  Options options;
  absl::Time now;
  Matches matches;
  Shares shares{options};
  RunTimeEstimator run_times;
  Costs costs{options, shares, run_times, now};
  ClaimantTree claimants{options, shares, matches, run_times, costs, now};
  Entitlement entitlement{options, shares, costs, now};
  NodeIndex nodes{options, /*ideal=*/false};
  // The same nodes, all online and empty, to tell whether a job could ever run.
  NodeIndex idle{options, /*ideal=*/true};
  std::vector<NodeUse> uses;
  // By role, for the jobs that have labels.
  absl::flat_hash_map<JobId, std::shared_ptr<const std::vector<Labels>>> labels;

  // By their serial numbers.
  absl::btree_map<int64_t, Hold*> reservations;
  // The jobs that have lost a reservation in the current plan.
  absl::btree_set<JobId> displaced;
  absl::btree_map<JobId, int> nominations_in_plan;
  // Jobs with a nomination, by the serial numbers of their lane and their hold.
  absl::btree_map<int64_t, absl::btree_map<int64_t, Job*>> nominations;
  // The nominated jobs that may be able to start now, by the serial number of their hold.
  absl::btree_map<int64_t, Job*> ready_nominations;
  // Jobs that wait for a repair (see DemandKind) and have no nomination.
  absl::btree_set<JobId> repairs;
  // Spare jobs are not ranked in the tree, so they are listed here.
  absl::btree_set<JobId> waiting_spares;
  absl::btree_set<JobId> running_spares;
  int64_t last_hold_serial = 0;
  // Where each job that is being moved has room kept, and until when.
  absl::btree_map<JobId, std::pair<NodeId, absl::Time>> moves;
  // When a job's patience or its minimum running time ends. Entries may be out of date.
  absl::btree_set<std::pair<absl::Time, JobId>> timers;
  // Nodes where stopping jobs may free more than jobs are nominated for.
  absl::btree_set<NodeId> clearing;

  // The last nodes that gained room, and how many times any node has.
  std::deque<NodeId> freed;
  int64_t freed_count = 0;
  // Counts the changes to nodes and quotas.
  int64_t config_version = 0;
  // Counts those changes too, and the times that a hold was dropped or gave up its nodes.
  int64_t release_count = 0;

  // Another pass is needed.
  bool changed = false;
  // The pool's size or a quota has changed since the last pass.
  bool resized = false;
  // A spare job has started, and others wait until its job has asked for the next.
  bool growing = false;
  // When time alone calls for another pass.
  absl::Time wake_time = absl::InfiniteFuture();
};

}  // namespace drover::scheduler
