#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "master/scheduler/room.h"

namespace drover::scheduler {

// The `packed` fitting policy. It learns the mix of tasks from those that it has seen, scores a
// node by the free slots that such tasks could not use, and places a task where that score grows
// least. Nodes in the same state are scored once.
class Packer {
 public:
  struct Choice {
    NodeId node;
    // For a task that needs a fraction of a slot: how much is free on the slot that it should take.
    int slot_free = 0;
  };

  // A node is listed while it is online, and must be unlisted before its room changes.
  void List(NodeId id, const NodeSpec& spec, const Room& room);
  void Unlist(NodeId id);
  // Counts the tasks towards the mix.
  void Observe(const Ask& ask);

  // Returns the best of the nodes that `usable` accepts, or nothing if `need` fits on none.
  std::optional<Choice> Find(const Resources& need, absl::FunctionRef<bool(NodeId)> usable);

 private:
  struct TaskSize {
    int64_t slot_millis;
    int64_t cpu_millis;
    int64_t memory_bytes;
    auto operator<=>(const TaskSize&) const = default;
  };
  // What is free on a node, and its GPU model as an index into `models_`.
  struct NodeState {
    int64_t cpu_millis = 0;
    int64_t memory_bytes = 0;
    int model = 0;
    // What is free on each slot, in ascending order, without the slots that are full.
    absl::InlinedVector<int, 8> slots;

    bool operator==(const NodeState&) const = default;
    template <typename Hash>
    friend Hash AbslHashValue(Hash hash, const NodeState& state) {
      return Hash::combine(std::move(hash), state.cpu_millis, state.memory_bytes, state.model,
                           state.slots);
    }
  };
  // The nodes that are in the same state.
  struct Group {
    NodeState state;
    absl::btree_set<NodeId> nodes;
    std::optional<double> waste;
  };
  struct Score {
    // The score is valid while this equals the group's stamp.
    uint32_t stamp = 0;
    float added_waste = 0;
    int slot_free = 0;
  };
  // One kind of task in the mix.
  struct TaskKind {
    TaskSize size;
    Selector selector;
    double frequency;
    // Indexed like `models_`.
    std::vector<bool> runs_on;
  };

  void Relearn();
  double Waste(const NodeState& state) const;
  Score Evaluate(Group& group, const TaskSize& size) const;

  std::vector<std::string> models_;
  std::vector<Group> groups_;
  // For each group, a number that changes when the group is reused. Zero while it has no node.
  std::vector<uint32_t> stamps_;
  uint32_t last_stamp_ = 0;
  std::vector<int> free_groups_;
  absl::flat_hash_map<NodeState, int> group_of_state_;
  std::vector<int> group_of_node_;
  std::map<TaskSize, std::vector<Score>> scores_;

  std::map<std::pair<TaskSize, std::vector<std::string>>, double> seen_;
  double seen_total_ = 0;
  double relearn_at_ = 0;
  std::vector<TaskKind> mix_;
};

}  // namespace drover::scheduler
