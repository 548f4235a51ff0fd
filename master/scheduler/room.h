#pragma once

#include <absl/container/inlined_vector.h>

#include "master/scheduler/match.h"

namespace drover::scheduler {

// What is free on one node, slot by slot. It may be overdrawn.
class Room {
 public:
  Room() = default;
  // An empty node. `spec` must outlive the room. Closed slots count only if `all_slots`.
  Room(NodeId id, const NodeSpec& spec, bool all_slots);

  // Its `slot_millis` leaves out slots that are closed or overdrawn.
  const Resources& free() const { return free_; }
  const absl::InlinedVector<int, 8>& slots() const { return slots_; }

  void Take(const Grant& grant) { Adjust(grant, -1); }
  void Give(const Grant& grant) { Adjust(grant, 1); }
  // Takes a need that is not yet there, from the slots that are closest to meeting it.
  void SetAside(const Resources& need, const Match& match);
  // The same, from slots that meet it in `soon`: this room once stopping jobs have left. It is
  // taken from that too.
  void SetAside(const Resources& need, const Match& match, Room& soon);

  // The open slots of an accepted model that have this much free.
  int CountSlots(int64_t millis, const Match& match) const;
  // It looks at the slots' models, but not at the node's other filters.
  bool Fits(const Resources& need, const Match& match) const;

  // Slots for a need that fits. A fraction takes the fullest slot that will do, or with `spread`
  // the emptiest. Whole slots keep to as few NVLink groups, and then NUMA nodes, as they can.
  SlotList Choose(const Resources& need, const Match& match, bool spread = false) const;
  // Whether the slots share NVLink or a NUMA node, or no slots of this node could.
  bool AreTogether(const SlotList& slots) const;

 private:
  bool IsOpen(int slot, const Match& match) const;
  void Adjust(const Grant& grant, int sign);
  void KeepEmptiest(SlotList& slots, size_t count) const;
  // Keeps `count` of the slots: from the tightest group that has enough, or else the largest.
  void Narrow(SlotList& slots, int count, int Slot::*group) const;

  NodeId id_{};
  const NodeSpec* spec_ = nullptr;
  Resources free_;
  absl::InlinedVector<int, 8> slots_;
};

}  // namespace drover::scheduler
