#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "master/scheduler/policies.h"
#include "master/scheduler/selector.h"

// What goes into a scheduler, and what comes out.
namespace drover::scheduler {

// Small numbers, since they index arrays.
enum class NodeId : int32_t {};
// Whoever competes for a share: an experiment, or a job on its own.
enum class ClaimantId : int64_t {};

enum class Fitting { kBest, kWorst, kPacked };

inline constexpr std::array kFittingNames = {"best", "worst", "packed"};

inline constexpr char kDefaultQueue[] = "default";

// What a queue or a user is entitled to. docs/scheduling.md defines the words.
struct Quota {
  double weight = 1;
  Amounts guarantee;
  Amounts deserved;
  Amounts cap;
  bool reclaimable = true;
};

struct Options {
  Policy policy = Policy::kFairShare;
  Fitting fitting = Fitting::kBest;
  // Turns preemption on for a policy with Preempts::kIfEnabled.
  bool priority_preemption = false;
  bool heterogeneous_fits = false;
  bool share_by_user = false;
  // Zero if past usage does not count.
  absl::Duration usage_half_life;
  // The default quota of a user, and the exceptions by name. Only the weight and the cap are used.
  Quota any_user;
  std::map<std::string, Quota> users;
  // How many jobs may have nodes reserved at a time.
  int reservations = 8;
  std::string rack_label = "rack";

  const PolicyRules& rules() const { return kPolicies[static_cast<size_t>(policy)]; }
  bool preempts() const {
    return rules().preempts == Preempts::kAlways ||
           (rules().preempts == Preempts::kIfEnabled && priority_preemption);
  }
};

// `count` tasks that each need the same.
struct TaskShape {
  Resources need;
  int count = 1;
  Selector selector;

  auto operator<=>(const TaskShape&) const = default;
};

// Tasks that start together or not at all.
struct Demand {
  std::vector<TaskShape> shapes;
  // The single task may become one on each of several nodes, if no node is large enough.
  bool may_span = false;
  // No two of the tasks share a node.
  bool apart = false;

  auto operator<=>(const Demand&) const = default;
};

// Why a job wants room.
enum class DemandKind : int8_t {
  kStart,
  // A running gang lacks a task. The job goes before all others, and is listed in Plan::stranded if
  // there is no room.
  kRepair,
  // The same, but the room is only held, and not granted until the job asks with kRepair.
  kRepairLater,
};

// What a claimant is entitled to.
struct ClaimantSettings {
  int priority = 42;
  double weight = 1;
  int64_t max_slot_millis = std::numeric_limits<int64_t>::max();
  // Among equals, lower goes first. Later arrivals have higher positions.
  double position = 0;
};

// What stays the same from AddJob to RemoveJob. A claimant's jobs have one queue and one user.
struct JobProperties {
  ClaimantId claimant;
  std::string queue = kDefaultQueue;
  std::string user;
  bool preemptible = false;
  bool was_interrupted = false;
  // The longest time from the job's start until its room is free again.
  absl::Duration time_limit = absl::InfiniteDuration();
  // A spare job takes only room that no other job wants. Any other job may evict it, before all
  // other victims and under every policy. It has a claimant of its own.
  bool spare = false;
};

// Nodes that a pool could have, all alike and empty.
struct Growth {
  // What each of the nodes would be like.
  NodeSpec node_spec;
  // The maximum number of such nodes.
  int most = 0;
  // How many such nodes the pool has already.
  int present = 0;
};

// Indexes into a node's slots.
using SlotList = absl::InlinedVector<int, 4>;

// Room for one task.
struct Grant {
  NodeId node;
  Resources used;
  // The index of the task's shape in its demand.
  int shape = 0;
  SlotList slots;
};

struct Placement {
  JobId job;
  std::vector<Grant> grants;
};

struct Eviction {
  JobId victim;
  JobId beneficiary;
};

// To be carried out in this order.
struct Plan {
  std::vector<Placement> placements;
  std::vector<Eviction> evictions;
  // Gangs that cannot be repaired, and must release all their grants.
  std::vector<JobId> stranded;
};

struct Explanation {
  std::string cause;
  // Such as "position 2 of 9 in queue default". Empty if the job is not waiting for its turn.
  std::string position;
  // The latest time that room is expected, if that is known.
  std::optional<absl::Time> start;
};

// A user's decayed average of their dominant share, as it was at one time.
struct PastUsage {
  double share = 0;
  absl::Time time;
};

struct QueueLoad {
  // All fields include the subqueues.
  Resources used;
  int64_t jobs = 0;
  int64_t waiting = 0;
};

}  // namespace drover::scheduler
