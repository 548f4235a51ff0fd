#include "master/scheduler/room.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace drover::scheduler {
namespace {

// A closed slot starts so far below zero that no release makes it usable.
constexpr int kClosedSlot = -(1 << 30);

int64_t MillisPerSlot(const Resources& need) { return std::min(need.slot_millis, kWholeSlot); }
int SlotCount(const Resources& need) {
  return static_cast<int>((need.slot_millis + kWholeSlot - 1) / kWholeSlot);
}

}  // namespace

Room::Room(NodeId id, const NodeSpec& spec, bool all_slots)
    : id_(id), spec_(&spec), free_(spec.capacity) {
  free_.slot_millis = 0;
  for (const Slot& slot : spec.slots) {
    slots_.push_back(slot.closed && !all_slots ? kClosedSlot : kWholeSlot);
    free_.slot_millis += std::max(slots_.back(), 0);
    has_groups_ = has_groups_ || slot.link != 0 || slot.numa != 0;
  }
}

void Room::Adjust(const Grant& grant, int sign) {
  int64_t slot_millis = free_.slot_millis;
  for (const int index : grant.slots) {
    int& slot = slots_.at(index);
    slot_millis -= std::max(slot, 0);
    slot += sign * static_cast<int>(MillisPerSlot(grant.used));
    slot_millis += std::max(slot, 0);
  }
  free_.Add(grant.used, sign);
  free_.slot_millis = slot_millis;
}

bool Room::IsOpen(int slot, const Match& match) const {
  return slots_[slot] > kClosedSlot / 2 &&
         (!match.at(id_).mixed || match.selector().Accepts(spec_->slots[slot]));
}

void Room::SetAside(const Resources& need, const Match& match) {
  Grant grant = {.used = need};
  if (CountSlots(MillisPerSlot(need), match) >= SlotCount(need)) {
    grant.slots = Choose(need, match);
  } else {
    for (int slot = 0; slot < std::ssize(slots_); ++slot) {
      if (IsOpen(slot, match)) grant.slots.push_back(slot);
    }
    KeepEmptiest(grant.slots, SlotCount(need));
  }
  Take(grant);
}

void Room::SetAside(const Resources& need, const Match& match, Room& soon) {
  if (soon.CountSlots(MillisPerSlot(need), match) < SlotCount(need)) return SetAside(need, match);
  Grant grant = {.used = need};
  if (need.slot_millis < kWholeSlot) {
    grant.slots = soon.Choose(need, match);
  } else {
    for (int slot = 0; slot < std::ssize(slots_); ++slot) {
      if (soon.slots_[slot] >= kWholeSlot && IsOpen(slot, match)) grant.slots.push_back(slot);
    }
    KeepEmptiest(grant.slots, SlotCount(need));
  }
  Take(grant);
  soon.Take(grant);
}

void Room::KeepEmptiest(SlotList& slots, size_t count) const {
  std::ranges::sort(slots, {}, [&](int slot) { return std::pair(-slots_[slot], slot); });
  slots.resize(std::min(slots.size(), count));
}

int Room::CountSlots(int64_t millis, const Match& match) const {
  int count = 0;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    count += slots_[slot] >= millis && IsOpen(slot, match) ? 1 : 0;
  }
  return count;
}

bool Room::Fits(const Resources& need, const Match& match) const {
  return free_.Covers(need) &&
         (need.slot_millis == 0 || CountSlots(MillisPerSlot(need), match) >= SlotCount(need));
}

SlotList Room::Choose(const Resources& need, const Match& match, bool spread) const {
  SlotList slots;
  if (need.slot_millis == 0) return slots;
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (slots_[slot] >= MillisPerSlot(need) && IsOpen(slot, match)) slots.push_back(slot);
  }
  if (need.slot_millis < kWholeSlot) {
    return {*std::ranges::min_element(
        slots, {}, [&](int slot) { return spread ? -slots_[slot] : slots_[slot]; })};
  }
  const int count = SlotCount(need);
  if (!has_groups_) slots.resize(count);
  if (count == std::ssize(slots)) return slots;
  // Where no NVLink group is large enough, the groups at least come from one NUMA node.
  if (std::ranges::none_of(slots, [&](int slot) {
        const int link = spec_->slots[slot].link;
        return link != 0 && std::ranges::count(slots, link, [&](int other) {
                              return spec_->slots[other].link;
                            }) >= count;
      })) {
    Narrow(slots, count, &Slot::numa);
  }
  Narrow(slots, count, &Slot::link);
  Narrow(slots, count, &Slot::numa);
  slots.resize(count);
  std::ranges::sort(slots);
  return slots;
}

void Room::Narrow(SlotList& slots, int count, int Slot::*group) const {
  const auto group_of = [&](int slot) { return spec_->slots[slot].*group; };
  if (std::ssize(slots) == count ||
      std::ranges::all_of(slots, [&](int slot) { return group_of(slot) == group_of(slots[0]); })) {
    return;
  }
  absl::btree_map<int, SlotList> groups;
  for (const int slot : slots)
    groups[group_of(slot) != 0 ? group_of(slot) : -1 - slot].push_back(slot);
  slots.clear();
  while (std::ssize(slots) < count) {
    const int64_t missing = count - std::ssize(slots);
    // Equal groups are told apart by NUMA node, so that two NVLink pairs come from one socket.
    const auto best = std::ranges::min_element(groups, {}, [&](const auto& entry) {
      const int64_t size = std::ssize(entry.second);
      const bool far =
          !slots.empty() && spec_->slots[slots[0]].numa != spec_->slots[entry.second[0]].numa;
      return std::tuple(size < missing, size < missing ? -size : size, far);
    });
    slots.insert(slots.end(), best->second.begin(), best->second.end());
    groups.erase(best);
  }
}

bool Room::AreTogether(const SlotList& slots) const {
  if (slots.size() < 2 || !has_groups_) return true;
  for (const auto group : {&Slot::link, &Slot::numa}) {
    const int first = spec_->slots[slots[0]].*group;
    if (first == 0 || std::ranges::count(spec_->slots, first, group) < std::ssize(slots)) continue;
    return std::ranges::all_of(slots, [&](int slot) { return spec_->slots[slot].*group == first; });
  }
  return true;
}

}  // namespace drover::scheduler
