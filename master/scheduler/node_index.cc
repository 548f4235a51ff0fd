#include "master/scheduler/node_index.h"

#include <algorithm>

namespace drover::scheduler {

void NodeIndex::Set(NodeId id, const Resources& capacity, Traits traits, bool online) {
  const auto [entry, added] = nodes_.try_emplace(id);
  Node& node = entry->second;
  if (!added) CountSize(node, -1);
  List(id, node, -1);
  node.free.Add(node.capacity, -1);
  node.free.Add(capacity, 1);
  node.capacity = capacity;
  node.traits = traits;
  node.online = online;
  List(id, node, 1);
  CountSize(node, 1);
}

void NodeIndex::Remove(NodeId id) {
  const auto entry = nodes_.find(id);
  if (entry == nodes_.end()) return;
  List(id, entry->second, -1);
  CountSize(entry->second, -1);
  nodes_.erase(entry);
}

int64_t NodeIndex::LargestNode(Traits accepts) const {
  for (auto size = sizes_.rbegin(); size != sizes_.rend(); ++size) {
    if ((size->first.second & accepts) != 0) return size->first.first;
  }
  return 0;
}

std::optional<NodeId> NodeIndex::Find(const TaskShape& shape, Fitting fitting) const {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const auto first =
      by_free_.lower_bound(Key{shape.need.slots > 0 ? shape.need.slots : kLeast, kLeast, kLeast});
  const auto search = [&](auto begin, auto end) -> std::optional<NodeId> {
    const auto found = std::find_if(begin, end, [&](const Key& key) {
      const Node& node = at(key.id);
      return (node.traits & shape.accepts) != 0 && node.free.Covers(shape.need);
    });
    return found == end ? std::nullopt : std::optional(found->id);
  };
  if (fitting == Fitting::kBest) return search(first, by_free_.end());
  return search(by_free_.rbegin(), std::make_reverse_iterator(first));
}

void NodeIndex::Adjust(NodeId id, const Resources& amount, int sign) {
  Node& node = nodes_.at(id);
  List(id, node, -1);
  node.free.Add(amount, sign);
  List(id, node, 1);
}

void NodeIndex::List(NodeId id, const Node& node, int sign) {
  if (!node.online) return;
  const Key key = {node.free.slots, node.free.aux, node.free.cpu_millis, id};
  if (sign > 0) {
    by_free_.insert(key);
  } else {
    by_free_.erase(key);
  }
  free_slots_ += sign * std::max<int64_t>(node.free.slots, 0);
}

void NodeIndex::CountSize(const Node& node, int sign) {
  const std::pair size(node.capacity.slots, node.traits);
  sizes_[size] += sign;
  if (sizes_[size] == 0) sizes_.erase(size);
}

}  // namespace drover::scheduler
