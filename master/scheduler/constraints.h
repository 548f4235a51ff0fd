#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/types/span.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "master/scheduler/node_index.h"

namespace drover::scheduler {

// For each constraint of a request, the node of every peer that runs already. It is empty if they
// are not known, and an affinity is then taken to find its peer.
using Peers = std::vector<std::vector<NodeId>>;

// Returns the label of the constraint's level. It is empty for a tier above the topology, where the
// whole pool is one domain.
std::string LevelOf(const Constraint& constraint, const std::vector<std::string>& topology);
// Makes the constraint required at so many levels above its own, if the topology has such a level.
void RequireWidened(Constraint& constraint, const std::vector<std::string>& topology, int levels);

// Follows the tasks of one layout as they are placed and taken back, and tells whether the required
// constraints can still be met. Once all tasks are placed, the answer does not depend on the order.
class ConstraintTracker {
 public:
  // Some shapes, and the domains of a level.
  struct Group {
    // By node, and negative for a node without the label.
    const std::vector<int>* domains;
    const std::vector<int>* shapes;
  };

  // `constraints` must outlive this object.
  ConstraintTracker(const NodeIndex& index, const Layout& layout,
                    absl::Span<const Constraint> constraints, const Peers& peers);
  ConstraintTracker(const ConstraintTracker&) = delete;
  ConstraintTracker(ConstraintTracker&&) = default;

  // Adds a task and returns true, unless that would break a required constraint.
  bool TryAdd(int shape, NodeId node);
  // Takes back the task that was added last.
  void Remove(int shape, NodeId node);
  bool Allows(int shape, NodeId node);

  // Whether no task of the shape can go to the node, wherever the remaining tasks go.
  bool Excludes(int shape, NodeId node) const;
  // Whether a node can take only one task of the shape.
  bool IsExclusive(int shape) const;
  // How much worse the node is for the preferences, and for spreading, than one that scores zero.
  int64_t Penalty(int shape, NodeId node) const;
  // The shape's required topologies that have no task yet.
  std::vector<Group> OpenTopologies(int shape) const;
  // The shapes that must join a task of this one.
  std::vector<Group> Followers(int shape) const;
  int64_t RuleCount(int shape) const { return std::ssize(parts_[shape]); }
  // Whether the shape should be placed after others, since it must join them.
  bool Follows(int shape) const;
  // Whether the constraints cannot tell the two nodes apart.
  bool AreAlike(NodeId a, NodeId b) const;

 private:
  struct Counts {
    int subjects = 0;
    int peers = 0;
    bool operator==(const Counts&) const = default;
  };
  struct Rule {
    bool required() const { return constraint->weight == 0; }
    int DomainOf(NodeId node) const { return (*domains)[Raw(node)]; }
    Counts In(int domain) const;

    const Constraint* constraint;
    Constraint::Kind kind;
    bool per_host = false;
    const std::vector<int>* domains = nullptr;
    // Only domains that have a task. In a spread, every domain that a subject could go to.
    absl::flat_hash_map<int, Counts> counts;
    // The peers among the tasks that are still to be placed.
    int peers_left = 0;
    // For an affinity: the domains with a subject and no peer.
    int uncovered = 0;
    // For a spread: how many domains have each number of peers, in all and of those with a subject.
    absl::btree_map<int, int> all_sizes;
    absl::btree_map<int, int> subject_sizes;
  };
  // A shape's part in a rule.
  struct Part {
    size_t rule;
    bool subject;
    bool peer;
  };

  const std::vector<int>& DomainsAt(const NodeIndex& index, const std::string& level);
  void AddRule(const NodeIndex& index, const Layout& layout, const Constraint& constraint,
               const std::vector<NodeId>* running_peers);
  static void Count(Rule& rule, int domain, int subjects, int peers);
  static bool CanBeMet(const Rule& rule);
  void CountTask(int shape, NodeId node, int sign);

  std::map<std::string, std::vector<int>> domains_by_level_;
  std::vector<Rule> rules_;
  // By shape.
  std::vector<std::vector<Part>> parts_;
};

}  // namespace drover::scheduler
