#include "master/scheduler/fit.h"

#include <algorithm>
#include <numeric>

namespace drover::scheduler {
namespace {

Resources WithSlots(Resources need, int64_t slots) {
  need.slots = slots;
  return need;
}

bool Suits(const NodeIndex::Node& node, const TaskShape& shape) {
  return (node.traits & shape.accepts) != 0 && node.free.Covers(WithSlots(shape.need, 1));
}

// Idle nodes of one size that divides the request, the largest such size first.
std::vector<Grant> FitWholeNodes(const NodeIndex& index, const TaskShape& shape) {
  std::vector<Grant> grants;
  bool complete = false;
  index.ForEachWithSlots([&](NodeId id, const NodeIndex::Node& node) {
    const int64_t size = node.capacity.slots;
    if (node.free.slots != size || shape.need.slots % size != 0 || !Suits(node, shape)) return true;
    if (!grants.empty() && grants.back().used.slots != size) grants.clear();
    grants.push_back({.node = id, .used = WithSlots(shape.need, size)});
    complete = std::ssize(grants) * size == shape.need.slots;
    return !complete;
  });
  return complete ? grants : std::vector<Grant>();
}

// Whatever is free on the emptiest nodes, which makes the fewest tasks.
std::vector<Grant> FitUnequalParts(const NodeIndex& index, const TaskShape& shape) {
  std::vector<Grant> grants;
  int64_t missing = shape.need.slots;
  index.ForEachWithSlots([&](NodeId id, const NodeIndex::Node& node) {
    if (!Suits(node, shape)) return true;
    const int64_t part = std::min(missing, node.free.slots);
    grants.push_back({.node = id, .used = WithSlots(shape.need, part)});
    missing -= part;
    return missing > 0;
  });
  return missing == 0 ? grants : std::vector<Grant>();
}

// Task by task, the largest first.
std::vector<Grant> FitTasks(NodeIndex& index, const Demand& demand, Fitting fitting) {
  std::vector<int> order(demand.shapes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return demand.shapes[i].need; });

  std::vector<Grant> grants;
  bool complete = true;
  for (const int i : order) {
    const TaskShape& shape = demand.shapes[i];
    for (int task = 0; complete && task < shape.count; ++task) {
      const std::optional<NodeId> node = index.Find(shape, fitting);
      complete = node.has_value();
      if (!node) break;
      index.Take(*node, shape.need);
      grants.push_back({.node = *node, .used = shape.need, .shape = i});
    }
  }
  for (const Grant& grant : grants) index.Give(grant.node, grant.used);
  return complete ? grants : std::vector<Grant>();
}

}  // namespace

std::vector<Grant> Fit(NodeIndex& index, const Demand& demand, const Options& options) {
  if (demand.slots() > index.free_slots()) return {};
  if (!Spans(index, demand)) return FitTasks(index, demand, options.fitting);
  std::vector<Grant> grants = FitWholeNodes(index, demand.shapes.front());
  if (grants.empty() && options.heterogeneous_fits) {
    return FitUnequalParts(index, demand.shapes.front());
  }
  return grants;
}

bool Spans(const NodeIndex& index, const Demand& demand) {
  return demand.may_span && demand.slots() > index.LargestNode(demand.shapes.front().accepts);
}

}  // namespace drover::scheduler
