#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>

#include "master/scheduler/match.h"

namespace drover::scheduler {

// What is free on one node, slot by slot. Amounts may be negative (overdrawn).
class Room {
 public:
  Room() = default;
  // An empty node. `spec` must outlive the room. Closed slots count only if `all_slots`.
  Room(NodeId id, const NodeSpec& spec, bool all_slots);

  // Its `slot_millis` leaves out slots that are closed or overdrawn.
  const Resources& free() const { return free_; }
  const absl::InlinedVector<int, 8>& slots() const { return slots_; }

  void Take(const Grant& grant) { Adjust(grant, -1); }
  void Release(const Grant& grant) { Adjust(grant, 1); }
  // Subtracts a need that may not fit yet, from the slots that are closest to meeting it.
  void SetAside(const Resources& need, const Match& match);
  // The same, but prefers slots that meet the need in `soon`, which is this room once stopping jobs
  // have left. If there are enough such slots, the need is subtracted from `soon` too.
  void SetAside(const Resources& need, const Match& match, Room& soon);

  // Counts the open slots of an accepted model that have `millis` free.
  int CountSlots(int64_t millis, const Match& match) const;
  // Whether `need` fits. This checks the slots' models, but not the selector's other filters.
  bool Fits(const Resources& need, const Match& match) const;

  // Chooses slots for a need that fits. A fraction takes the fullest slot that has enough, or with
  // `spread` the emptiest. Whole slots keep to as few NVLink groups, and then NUMA nodes, as they
  // can.
  SlotList Choose(const Resources& need, const Match& match, bool spread = false) const;
  // Whether the slots share NVLink or a NUMA node, or no slots of this node could.
  bool AreTogether(const SlotList& slots) const;

 private:
  bool IsOpen(int slot, const Match& match) const;
  void Adjust(const Grant& grant, int sign);
  void KeepEmptiest(SlotList& slots, size_t count) const;
  // Reduces `slots` to the fewest groups that have `count` slots together: the smallest group that
  // has enough, or else the largest groups first.
  void Narrow(SlotList& slots, int count, int Slot::*group) const;

  NodeId id_{};
  // Whether any slot is in an NVLink group or a NUMA node. It saves reading `spec_`.
  bool has_groups_ = false;
  const NodeSpec* spec_ = nullptr;
  Resources free_;
  absl::InlinedVector<int, 8> slots_;
};

}  // namespace drover::scheduler
