#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "master/scheduler/resources.h"

// Describes nodes, and selects the nodes that a task may run on regardless of what is free there.
namespace drover::scheduler {

// A task can run on a node if they have a bit in common. The caller gives the bits their meaning.
using Traits = uint32_t;
inline constexpr Traits kAnyTrait = ~Traits{0};

struct Slot {
  std::string model;
  bool gpu = false;
  // Slots with the same number share NVLink, or a NUMA node. Zero is unknown.
  int link = 0;
  int numa = 0;
  // Nothing new is placed on a closed slot.
  bool closed = false;

  bool operator==(const Slot&) const = default;
};

struct Taint {
  std::string key;
  std::string value;
  // A soft taint does not exclude the node, but makes it a last choice.
  bool soft = false;

  bool operator==(const Taint&) const = default;
};

using Labels = std::map<std::string, std::string>;

struct NodeSpec {
  enum class Status { kOnline, kDisconnected, kOutOfDisk, kUnhealthy, kClosed };

  // Without `slot_millis`, which follows from `slots`.
  Resources capacity;
  std::vector<Slot> slots;
  Traits traits = kAnyTrait;
  Labels labels;
  std::vector<Taint> taints;
  Status status = Status::kOnline;
  // Why all of its slots are closed, if the node itself has closed them.
  std::string slots_closed_reason;
  // It takes one job, and then counts as unhealthy until it is set again.
  bool on_probation = false;
  // How long a task may run before the node is taken out.
  absl::Duration time_left = absl::InfiniteDuration();

  bool operator==(const NodeSpec&) const = default;
};

// A test of one label, with Kubernetes' meaning.
struct Requirement {
  enum class Operator { kIn, kNotIn, kExists, kDoesNotExist, kGreater, kLess };

  std::string key;
  Operator op = Operator::kIn;
  std::vector<std::string> values;

  auto operator<=>(const Requirement&) const = default;
};
// All of these must hold.
using Term = std::vector<Requirement>;
bool Holds(const Term& term, const Labels& labels);

struct Preference {
  int weight = 1;
  Term term;

  auto operator<=>(const Preference&) const = default;
};

struct Toleration {
  // An empty key matches every key, and an unset field matches every value.
  std::string key;
  std::optional<std::string> value;
  std::optional<bool> soft;

  auto operator<=>(const Toleration&) const = default;
};

struct Selector {
  Traits accepts = kAnyTrait;
  // Patterns for the GPU model, of which one must match. Empty accepts every model.
  std::vector<std::string> models;
  Term required;
  // One of these must hold too, if there are any.
  std::vector<Term> alternatives;
  std::vector<Preference> preferred;
  std::vector<Toleration> tolerations;
  // For how long the task needs its node, in seconds.
  double run_seconds = 0;

  // Whether the slot's model matches `models`. A pattern is some whole words of the model's name,
  // in any letter case, so "A10" does not match an A100. A MIG instance matches only a pattern that
  // names its profile.
  bool Accepts(const Slot& slot) const;

  auto operator<=>(const Selector&) const = default;
};

// The filters, in the order in which they apply.
enum class Mismatch : int8_t { kNone, kRuntime, kModel, kLabels, kTaint, kMaintenance };

// The result of applying a selector to a node.
struct SelectorResult {
  Mismatch mismatch = Mismatch::kNone;
  // Only some of the node's slots are of an accepted model.
  bool mixed = false;
  // The number of slots of an accepted model.
  int16_t slots = 0;
  // Higher is better. A soft taint outweighs every preference.
  int32_t preference = 0;
};
SelectorResult ApplySelector(const Selector& selector, const NodeSpec& node);

}  // namespace drover::scheduler
