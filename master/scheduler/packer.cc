#include "master/scheduler/packer.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <numeric>

namespace drover::scheduler {
namespace {

// The weight in the score of what stays free once a node is filled with tasks of one kind. The
// remaining weight goes to what even one more such task could not use.
constexpr double kStrandedWeight = 0.1;
constexpr size_t kKindsInMix = 64;
// Once this many tasks have been seen, all counts are halved, so that old tasks fade.
constexpr double kDecayAfterTasks = 1 << 16;
constexpr size_t kMaxScoredSizes = 512;
constexpr float kNoFit = std::numeric_limits<float>::infinity();

}  // namespace

void Packer::List(NodeId id, const NodeSpec& spec, const Room& room) {
  NodeState state = {room.free().cpu_millis, room.free().memory_bytes};
  const std::string& model = (spec.slots.empty() ? Slot() : spec.slots[0]).model;
  state.model = static_cast<int>(std::ranges::find(models_, model) - models_.begin());
  if (state.model == std::ssize(models_)) {
    models_.push_back(model);
    for (TaskKind& kind : mix_) kind.runs_on.push_back(kind.selector.Accepts({model}));
  }
  std::ranges::copy_if(room.slots(), std::back_inserter(state.slots),
                       [](int free) { return free > 0; });
  std::ranges::sort(state.slots);

  const auto [entry, added] = group_of_state_.try_emplace(state);
  if (added) {
    if (free_groups_.empty()) {
      free_groups_.push_back(static_cast<int>(groups_.size()));
      groups_.emplace_back();
      stamps_.emplace_back();
    }
    entry->second = free_groups_.back();
    free_groups_.pop_back();
    groups_[entry->second] = {std::move(state)};
    stamps_[entry->second] = last_stamp_ = std::max(last_stamp_ + 1, 1U);
  }
  groups_[entry->second].nodes.insert(id);
  if (Raw(id) >= std::ssize(group_of_node_)) group_of_node_.resize(Raw(id) + 1);
  group_of_node_[Raw(id)] = entry->second;
}

void Packer::Unlist(NodeId id) {
  const int index = group_of_node_[Raw(id)];
  Group& group = groups_[index];
  group.nodes.erase(id);
  if (!group.nodes.empty()) return;
  group_of_state_.erase(group.state);
  stamps_[index] = 0;
  free_groups_.push_back(index);
}

void Packer::Observe(const Ask& ask) {
  const TaskSize size = {ask.need.slot_millis, ask.need.cpu_millis, ask.need.memory_bytes};
  seen_[{size, ask.match->selector().models}] += ask.count;
  seen_total_ += ask.count;
  if (seen_total_ >= relearn_at_) Relearn();
}

// Recomputes the mix. That invalidates every score, so the interval between calls doubles.
void Packer::Relearn() {
  mix_.clear();
  for (const auto& [kind, count] : seen_) {
    mix_.push_back({kind.first, {.models = kind.second}, count / seen_total_});
  }
  std::ranges::stable_sort(mix_, std::greater(), &TaskKind::frequency);
  if (mix_.size() > kKindsInMix) mix_.erase(mix_.begin() + kKindsInMix, mix_.end());
  for (TaskKind& kind : mix_) {
    for (const std::string& model : models_) kind.runs_on.push_back(kind.selector.Accepts({model}));
  }
  if (seen_total_ >= kDecayAfterTasks) {
    std::erase_if(seen_, [](const auto& entry) { return entry.second < 2; });
    for (auto& [kind, count] : seen_) count /= 2;
    seen_total_ /= 2;
  }
  relearn_at_ = seen_total_ * 2;
  scores_.clear();
  for (Group& group : groups_) group.waste.reset();
}

double Packer::Waste(const NodeState& state) const {
  const int64_t free = std::accumulate(state.slots.begin(), state.slots.end(), int64_t{0});
  if (free == 0) return 0;
  const int64_t whole = std::ranges::count(state.slots, kWholeSlot);
  double waste = 0;
  for (const TaskKind& kind : mix_) {
    const TaskSize& size = kind.size;
    int64_t tasks = 0;
    int64_t usable = 0;
    if (size.slot_millis == 0 || !kind.runs_on[state.model] || size.cpu_millis > state.cpu_millis ||
        size.memory_bytes > state.memory_bytes) {
      // This kind of task can use none of the slots.
    } else if (size.slot_millis >= kWholeSlot) {
      tasks = whole * kWholeSlot / size.slot_millis;
      usable = tasks > 0 ? whole * kWholeSlot : 0;
    } else {
      for (const int slot : state.slots) {
        tasks += slot / static_cast<int>(size.slot_millis);
        usable += slot >= size.slot_millis ? slot : 0;
      }
    }
    if (tasks * size.cpu_millis > state.cpu_millis && tasks > 0)
      tasks = state.cpu_millis / size.cpu_millis;
    if (tasks * size.memory_bytes > state.memory_bytes && tasks > 0)
      tasks = state.memory_bytes / size.memory_bytes;
    waste +=
        kind.frequency * ((1 - kStrandedWeight) * static_cast<double>(free - usable) +
                          kStrandedWeight * static_cast<double>(free - tasks * size.slot_millis));
  }
  return waste;
}

Packer::Score Packer::Evaluate(Group& group, const TaskSize& size) const {
  const NodeState& before = group.state;
  Score best = {.added_waste = kNoFit};
  const int64_t per_slot = std::min(size.slot_millis, kWholeSlot);
  const int64_t count = per_slot > 0 ? size.slot_millis / per_slot : 0;
  const auto first = std::ranges::lower_bound(before.slots, per_slot);
  if (before.slots.end() - first < count ||
      size.cpu_millis > std::max<int64_t>(before.cpu_millis, 0) ||
      size.memory_bytes > std::max<int64_t>(before.memory_bytes, 0)) {
    return best;
  }
  if (!group.waste) group.waste = Waste(before);
  // Among equals, the fullest node wins.
  const double bias = 1e-5 * std::accumulate(before.slots.begin(), before.slots.end(), 0.0);
  // Only a fraction has a choice of slots. Slots that are equally free are the same choice.
  auto slot = first;
  do {
    NodeState after = before;
    after.cpu_millis -= size.cpu_millis;
    after.memory_bytes -= size.memory_bytes;
    for (int i = 0; i < count; ++i)
      after.slots[slot - before.slots.begin() + i] -= static_cast<int>(per_slot);
    const auto added_waste = static_cast<float>(Waste(after) - *group.waste + bias);
    if (added_waste < best.added_waste)
      best = {.added_waste = added_waste, .slot_free = count > 0 ? *slot : 0};
    slot = count > 0 ? std::upper_bound(slot, before.slots.end(), *slot) : before.slots.end();
  } while (slot != before.slots.end());
  return best;
}

std::optional<Packer::Choice> Packer::Find(const Resources& need,
                                           absl::FunctionRef<bool(NodeId)> usable) {
  const TaskSize size = {need.slot_millis, need.cpu_millis, need.memory_bytes};
  if (scores_.size() > kMaxScoredSizes) scores_.clear();
  std::vector<Score>& scores = scores_[size];
  scores.resize(groups_.size());
  std::optional<Choice> choice;
  float min_added_waste = kNoFit;
  for (size_t index = 0; index < scores.size(); ++index) {
    if (stamps_[index] == 0) continue;
    Score& score = scores[index];
    if (score.stamp != stamps_[index]) {
      score = Evaluate(groups_[index], size);
      score.stamp = stamps_[index];
    }
    if (score.added_waste >= min_added_waste) continue;
    const absl::btree_set<NodeId>& nodes = groups_[index].nodes;
    if (const auto node = std::find_if(nodes.begin(), nodes.end(), usable); node != nodes.end()) {
      choice = {*node, score.slot_free};
      min_added_waste = score.added_waste;
    }
  }
  return choice;
}

}  // namespace drover::scheduler
