// The scaling policy, as a pure function.
#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>
#include <vector>

namespace drover::providers {

struct Bounds {
  int min_instances = 0;
  int max_instances = 0;
  absl::Duration idle_period;
  absl::Duration starting_period;
};

// One instance of the pool.
struct Member {
  enum class State {
    kStarting,
    kIdle,
    kBusy,
    // Takes no new task, and still has some.
    kDraining,
    // Has no tasks and can take none: drained, disabled, faulty or lost.
    kUnusable,
    kEnding
  };

  std::string name;
  State state;
  // When the instance was requested, or became idle.
  absl::Time since;
};

struct ScalingActions {
  int launch = 0;
  // Instances to drain. They are ended in a later round, once it is certain that no task has
  // started there.
  std::vector<std::string> drain;
  std::vector<std::string> end;
  // Instances to end because they have not joined in time.
  std::vector<std::string> overdue;
};

// Decides what to launch, drain and end. `wanted` is how many empty instances the waiting jobs
// could use.
ScalingActions Scale(const Bounds& bounds, std::vector<Member> members, int wanted, absl::Time now);

}  // namespace drover::providers
