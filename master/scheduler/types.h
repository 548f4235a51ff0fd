#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "common/ids.h"

namespace drover::scheduler {

enum class NodeId : int32_t {};
// Whoever competes for a share: an experiment, or a job on its own.
enum class ClaimantId : int64_t {};

enum class Policy { kFairShare, kPriority, kRoundRobin };
enum class Fitting { kBest, kWorst };

struct Options {
  Policy policy = Policy::kFairShare;
  Fitting fitting = Fitting::kBest;
  // Only for kPriority. Fair share always preempts, and round robin never does.
  bool priority_preemption = false;
  bool heterogeneous_fits = false;

  bool preempts() const {
    return policy == Policy::kFairShare || (policy == Policy::kPriority && priority_preemption);
  }
};

struct Resources {
  int64_t slots = 0;
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  // Tasks without slots take one of these each.
  int64_t aux = 0;

  void Add(const Resources& other, int64_t times) {
    slots += times * other.slots;
    cpu_millis += times * other.cpu_millis;
    memory_bytes += times * other.memory_bytes;
    aux += times * other.aux;
  }

  // An amount that is overdrawn only matters to those who need some of it.
  bool Covers(const Resources& need) const {
    const auto enough = [](int64_t have, int64_t want) { return want == 0 || have >= want; };
    return enough(slots, need.slots) && enough(cpu_millis, need.cpu_millis) &&
           enough(memory_bytes, need.memory_bytes) && enough(aux, need.aux);
  }

  auto operator<=>(const Resources&) const = default;
};

// A task can run on a node if they have a bit in common. The caller gives the bits their meaning.
using Traits = uint32_t;
inline constexpr Traits kAnyTrait = ~Traits{0};

// `count` tasks that each need the same.
struct TaskShape {
  Resources need;
  Traits accepts = kAnyTrait;
  int count = 1;

  auto operator<=>(const TaskShape&) const = default;
};

// Tasks that start together or not at all.
struct Demand {
  std::vector<TaskShape> shapes;
  // The single task may become one on each of several nodes, if no node is large enough.
  bool may_span = false;

  int64_t slots() const {
    int64_t total = 0;
    for (const TaskShape& shape : shapes) total += shape.need.slots * shape.count;
    return total;
  }

  auto operator<=>(const Demand&) const = default;
};

// What a claimant is entitled to.
struct Claim {
  int priority = 42;
  double weight = 1;
  int64_t max_slots = std::numeric_limits<int64_t>::max();
};

// What never changes about a job.
struct Terms {
  ClaimantId claimant;
  bool preemptible = false;
  // The slots of its first gang, which is what it asks for again after an eviction.
  int64_t entry_slots = 0;
};

// Room for one task.
struct Grant {
  NodeId node;
  Resources used;
  // The index of the task's shape in its demand.
  int shape = 0;
  // Which of the node's slots. Chosen only when the task really starts.
  std::vector<int> slots;
};

struct Placement {
  JobId job;
  std::vector<Grant> grants;
};

struct Eviction {
  JobId victim;
  JobId beneficiary;
};

struct Plan {
  std::vector<Placement> placements;
  std::vector<Eviction> evictions;
};

}  // namespace drover::scheduler
