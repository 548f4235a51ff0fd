#include "master/scheduler/match.h"

#include <algorithm>

namespace drover::scheduler {

void Match::SetNode(NodeId id, const NodeSpec* spec) {
  if (Raw(id) >= std::ssize(results_)) results_.resize(Raw(id) + 1);
  std::optional<SelectorResult>& result = results_[Raw(id)];
  Count(result, -1);
  result = spec != nullptr ? std::optional(ApplySelector(selector_, *spec)) : std::nullopt;
  Count(result, 1);
}

void Match::Count(const std::optional<SelectorResult>& result, int sign) {
  if (!result || result->mismatch != Mismatch::kNone) return;
  const auto count = [sign](Counts& counts, int key) {
    counts[key] += sign;
    if (counts[key] == 0) counts.erase(key);
  };
  count(sizes_, result->slots);
  count(preferences_, result->preference);
}

bool Request::HasRequiredConstraint() const {
  return std::ranges::find(constraints, 0, &Constraint::weight) != constraints.end();
}

std::vector<Layout> Request::Layouts(bool heterogeneous) const {
  if (!spans()) return {asks};
  std::vector<Layout> layouts;
  const int slots = static_cast<int>(total.slot_millis / kWholeSlot);
  const auto add = [&](int size) -> Ask& {
    Ask& ask = layouts.emplace_back(asks).front();
    ask.need.slot_millis = size * kWholeSlot;
    ask.count = slots / size;
    return ask;
  };
  for (const auto& [size, nodes] : asks.front().match->sizes()) {
    if (size > 0 && slots % size == 0 && slots / size <= nodes) add(size).node_slots = size;
  }
  if (heterogeneous && !HasRequiredConstraint()) add(1).divisible = true;
  return layouts;
}

void Matches::SetNode(NodeId id, const NodeSpec* spec) {
  if (Raw(id) >= std::ssize(specs_)) specs_.resize(Raw(id) + 1);
  specs_[Raw(id)] = spec;
  for (const auto& [selector, match] : matches_) match->SetNode(id, spec);
}

Request Matches::Resolve(const Demand& demand, bool patient) {
  Request request = {.may_span = demand.may_span, .constraints = demand.constraints};
  for (Constraint& constraint : request.constraints) {
    if (patient && constraint.kind == Constraint::Kind::kTopology) constraint.weight = 0;
  }
  for (const TaskShape& shape : demand.shapes) {
    request.asks.push_back({.need = shape.need,
                            .count = shape.count,
                            .match = Find(shape.selector),
                            .shape = static_cast<int>(request.asks.size()),
                            .apart = demand.apart});
    request.total.Add(shape.need, shape.count);
  }
  if (request.asks.size() > 1) std::ranges::stable_sort(request.asks, std::greater(), &Ask::need);
  return request;
}

std::shared_ptr<const Match> Matches::Find(const Selector& selector) {
  if (const auto known = matches_.find(selector); known != matches_.end()) return known->second;
  // Unused matches are kept for a while, since building one evaluates every node.
  constexpr size_t kMaxUnusedMatches = 64;
  if (matches_.size() >= sweep_at_) {
    std::erase_if(matches_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * matches_.size() + kMaxUnusedMatches;
  }
  const auto match = std::make_shared<Match>(selector);
  for (size_t id = 0; id < specs_.size(); ++id) match->SetNode(NodeId(id), specs_[id]);
  return matches_[selector] = match;
}

}  // namespace drover::scheduler
