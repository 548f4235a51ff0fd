#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <tuple>

#include "master/scheduler/types.h"

namespace drover::scheduler {

// One view of the room on a pool's nodes, ordered by what is free. Room may be overdrawn.
class NodeIndex {
 public:
  struct Node {
    Resources capacity;
    Resources free;
    Traits traits = 0;
    bool online = false;
  };

  // Adds or changes a node. What was taken from it stays taken.
  void Set(NodeId id, const Resources& capacity, Traits traits, bool online);
  void Remove(NodeId id);
  void Take(NodeId id, const Resources& amount) { Adjust(id, amount, -1); }
  void Give(NodeId id, const Resources& amount) { Adjust(id, amount, 1); }

  const Node& at(NodeId id) const { return nodes_.at(id); }
  const absl::flat_hash_map<NodeId, Node>& nodes() const { return nodes_; }
  // On nodes that are online.
  int64_t free_slots() const { return free_slots_; }
  // The most slots that a node with one of these traits has, online or not.
  int64_t LargestNode(Traits accepts) const;

  // The fullest (kBest) or emptiest (kWorst) online node with room for one such task.
  std::optional<NodeId> Find(const TaskShape& shape, Fitting fitting) const;

  // Visits online nodes with free slots, emptiest first, while `visit` returns true.
  template <typename Visit>
  void ForEachWithSlots(Visit visit) const {
    for (auto key = by_free_.rbegin(); key != by_free_.rend() && key->slots > 0; ++key) {
      if (!visit(key->id, at(key->id))) return;
    }
  }

 private:
  struct Key {
    int64_t slots;
    int64_t aux;
    int64_t cpu_millis;
    NodeId id;
    auto operator<=>(const Key&) const = default;
  };

  void Adjust(NodeId id, const Resources& amount, int sign);
  // Adds a node to the order (sign 1), or takes it out (sign -1).
  void List(NodeId id, const Node& node, int sign);
  void CountSize(const Node& node, int sign);

  absl::flat_hash_map<NodeId, Node> nodes_;
  absl::btree_set<Key> by_free_;
  absl::btree_map<std::pair<int64_t, Traits>, int> sizes_;
  int64_t free_slots_ = 0;
};

}  // namespace drover::scheduler
