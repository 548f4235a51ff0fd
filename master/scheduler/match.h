#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "master/scheduler/types.h"

namespace drover::scheduler {

// A selector with its cached result for every node, so that placing a task compares no strings.
class Match {
 public:
  using Counts = absl::btree_map<int, int, std::greater<>>;

  explicit Match(Selector selector) : selector_(std::move(selector)) {}

  // `spec` is null for a node that is gone.
  void SetNode(NodeId id, const NodeSpec* spec);

  const Selector& selector() const { return selector_; }
  const SelectorResult& at(NodeId id) const { return *results_[Raw(id)]; }
  bool Allows(NodeId id) const { return at(id).mismatch == Mismatch::kNone; }
  // The number of allowed nodes for each count of slots, and for each preference score.
  const Counts& sizes() const { return sizes_; }
  const Counts& preferences() const { return preferences_; }
  int largest() const { return sizes_.empty() ? 0 : sizes_.begin()->first; }

 private:
  void Count(const std::optional<SelectorResult>& result, int sign);

  Selector selector_;
  std::vector<std::optional<SelectorResult>> results_;
  Counts sizes_;
  Counts preferences_;
};

// `count` identical tasks: a TaskShape whose selector has been resolved to a Match.
struct Ask {
  Resources need;
  int count = 1;
  std::shared_ptr<const Match> match;
  // The index of the TaskShape in the demand.
  int shape = 0;
  // If set, only nodes with exactly this many slots will do.
  int node_slots = 0;
  // The `count` tasks are single slots of one task that may be split over nodes. The rest of `need`
  // is taken once on each node.
  bool divisible = false;
  // No two of the tasks share a node.
  bool apart = false;

  bool Allows(NodeId id) const {
    return match->Allows(id) && (node_slots == 0 || match->at(id).slots == node_slots);
  }
};
// One way to divide a request into tasks. The largest need comes first.
using Layout = std::vector<Ask>;

// A Demand whose selectors have been resolved.
struct Request {
  Layout asks;
  bool may_span = false;
  Resources total;
  std::vector<Constraint> constraints;

  bool HasRequiredConstraint() const;
  // Whether the request is too large for one node, and allowed to use several.
  bool spans() const {
    return may_span && total.slot_millis > asks.front().match->largest() * kWholeSlot;
  }
  // Returns the possible layouts, best first. A request that does not span has only `asks`. One
  // that spans goes on whole nodes of one size, or else in unequal parts if `heterogeneous`.
  std::vector<Layout> Layouts(bool heterogeneous) const;
};

// Keeps one Match for each selector in use, up to date.
class Matches {
 public:
  // `spec` must stay valid until the node is set again, and is null for a node that is gone.
  void SetNode(NodeId id, const NodeSpec* spec);
  // With `patient`, preferred topologies become required.
  Request Resolve(const Demand& demand, bool patient = false);
  std::shared_ptr<const Match> Find(const Selector& selector);

 private:
  std::vector<const NodeSpec*> specs_;
  std::map<Selector, std::shared_ptr<Match>> matches_;
  size_t sweep_at_ = 0;
};

}  // namespace drover::scheduler
