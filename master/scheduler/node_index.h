#pragma once

#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "master/scheduler/packer.h"
#include "master/scheduler/room.h"

namespace drover::scheduler {

// For a task that asks for CPUs, this many free ones make a node as empty as one free slot does.
inline constexpr int kCpusPerSlot = 16;

// The room on a pool's nodes, ordered by what is free.
class NodeIndex {
 public:
  // The nodes of one rack, or of one domain at another level of the topology.
  struct Domain {
    absl::btree_set<NodeId> nodes;
    int64_t free_slot_millis = 0;
  };
  struct Node {
    // Null if there is no such node.
    std::shared_ptr<const NodeSpec> spec;
    Room room;
    bool online = false;
    absl::InlinedVector<Domain*, 2> domains;
  };
  // Returns whether the search is over.
  using Visit = absl::FunctionRef<bool(NodeId)>;

  // With `ideal`, every node counts as online and every slot as open, and domains are ignored.
  NodeIndex(const Options& options, bool ideal);

  // Adds a node or replaces it, with nothing taken. A null `spec` removes it.
  void Set(NodeId id, std::shared_ptr<const NodeSpec> spec);
  // The node stays offline until it is set again.
  void SetOffline(NodeId id);
  void Take(const Grant& grant);
  void Release(const Grant& grant);

  const Node& at(NodeId id) const { return nodes_[Raw(id)]; }
  // Names the node's domain, unless it lacks the label. In the topology the name includes those of
  // the wider levels, since two blocks may each have a rack "1".
  std::optional<std::string> DomainOf(NodeId id, const std::string& level) const;
  const absl::btree_set<NodeId>& ids() const { return ids_; }
  // These cover only nodes that are online.
  int64_t free_slot_millis() const { return free_slot_millis_; }
  // For each level of Options::topology, by name.
  const std::vector<std::map<std::string, Domain>>& domains() const { return domains_; }
  const std::vector<std::string>& topology() const { return topology_; }
  // Null unless the fitting policy is kPacked.
  Packer* packer() { return packer_ ? &*packer_ : nullptr; }

  // Visits the online nodes that have at least these slots and CPUs free, of one domain or of all.
  void FullestFirst(const Resources& min_free, const Domain* domain, Visit visit) const;
  void EmptiestFirst(const Resources& min_free, const Domain* domain, Visit visit) const;

 private:
  struct Key {
    int64_t slot_millis;
    int64_t cpu_millis;
    int64_t aux;
    NodeId id;
    auto operator<=>(const Key&) const = default;
  };

  // Returns a sort key that is lower for a fuller node.
  static std::pair<int64_t, Key> Tightness(const Key& free, const Resources& need);
  Key KeyOf(NodeId id) const;
  // Adds an online node to `by_free_`, the packer and the totals, or removes it from them.
  void List(NodeId id, bool listed);
  void VisitDomain(const Resources& min_free, const Domain& domain, bool fullest_first,
                   Visit visit) const;

  bool ideal_;
  std::vector<std::string> topology_;
  std::vector<Node> nodes_;
  absl::btree_set<NodeId> ids_;
  absl::btree_set<Key> by_free_;
  std::vector<std::map<std::string, Domain>> domains_;
  int64_t free_slot_millis_ = 0;
  std::optional<Packer> packer_;
};

}  // namespace drover::scheduler
