#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/time/time.h>

#include <array>
#include <cstdint>
#include <functional>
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

// What a queue or a user is entitled to. docs/operating/scheduling.md defines the words.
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
  // It must be set for a policy with `by_cost`.
  bool share_by_user = true;
  // Zero if past usage does not count.
  absl::Duration usage_half_life = absl::Hours(24);
  // A job is neither preempted nor moved until it has run this long.
  absl::Duration min_run_time;
  // Whether preemptible jobs are moved to join scattered room. See moves.h.
  bool defragment = true;
  // The default quota of a user, and the exceptions by name. Only the weight and the cap are used.
  Quota any_user;
  std::map<std::string, Quota> users;
  // How many jobs may have nodes reserved at a time.
  int reservations = 8;
  // The labels of the network's levels, the widest first.
  std::vector<std::string> topology = {"block", "rack"};
  absl::Duration topology_wait = absl::Minutes(5);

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
  // The caller's number for these tasks, which their grants repeat.
  int role = 0;

  auto operator<=>(const TaskShape&) const = default;
};

// The level at which each node is a domain.
inline constexpr char kHostLevel[] = "host";

// Where some tasks of a demand, its subjects, go relative to other tasks, their peers. A domain is
// the nodes that have one value of a label. A task is not its own peer.
struct Constraint {
  enum class Kind {
    // A subject's domain has a peer that is no subject. If there is no such peer at all, subjects
    // that are each other's peers share a domain.
    kAffinity,
    // A subject's domain has no peer.
    kAntiAffinity,
    // A subject's domain has at most `max_skew` more peers than the domain with the fewest.
    kSpread,
    // The subjects share a domain, which has one of `placed` if there are any.
    kTopology
  };

  Kind kind = Kind::kAffinity;
  // The label or, if that is empty, an index into Options::topology, from 1 for the last.
  std::string level;
  int tier = 0;
  // Indexes into the demand's shapes, in order.
  std::vector<int> subjects;
  std::vector<int> peers;
  // The peers that run already: one on each of these nodes, and the tasks whose labels match.
  std::vector<NodeId> placed;
  std::optional<Term> selector;
  // Zero if it is required.
  int weight = 0;
  int max_skew = 1;
  // For how long a preferred topology counts as required. The default is Options::topology_wait.
  std::optional<double> wait_seconds;

  auto operator<=>(const Constraint&) const = default;
};

// Tasks that start together or not at all.
struct Demand {
  std::vector<TaskShape> shapes;
  // The single task may become one on each of several nodes, if no node is large enough.
  bool may_span = false;
  // No two of the tasks share a node.
  bool apart = false;
  std::vector<Constraint> constraints;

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
  // other victims and under every policy, and so may a more entitled spare job.
  bool spare = false;
  // How long its earlier runs took together.
  absl::Duration time_run;
  // From this time on it has been either waiting or running. The default is that it has not waited.
  std::optional<absl::Time> queue_time;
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
  // As in TaskShape.
  int role = 0;
};

struct Placement {
  JobId job;
  std::vector<Grant> grants;
};

struct Eviction {
  JobId victim;
  JobId beneficiary;
  // Room is kept for the victim on another node.
  bool moved = false;
};

// To be carried out in this order.
struct Plan {
  std::vector<Placement> placements;
  std::vector<Eviction> evictions;
  // Gangs that cannot be repaired, and must release all their grants.
  std::vector<JobId> stranded;
};

// Returns what an explanation calls another job.
using NameJob = std::function<std::string(JobId)>;

struct Explanation {
  std::string cause;
  // Such as "position 2 of 9 in queue default". Empty if the job is not waiting for its turn.
  std::string position;
  // The latest time that room is expected, if that is known.
  std::optional<absl::Time> start;
};

// What is in a waiting job's way.
struct Advice {
  // Those that hold most of the room that it needs come first.
  std::vector<JobId> blockers;
  // Changes to the job that would start it sooner, such as "a priority below 42".
  std::vector<std::string> remedies;
};

// How many jobs ran for 1 to 2 seconds, for 2 to 4, and so on. Older jobs count for less.
using Histogram = std::array<float, 24>;
// By the size class of the jobs.
using RunTimes = std::map<int, Histogram>;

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
