#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <tuple>
#include <vector>

#include "master/scheduler/holds.h"

namespace drover::scheduler {

// Adds every task of a layout to a hold, each on the node where it costs least, or returns false.
// Preemption and reservation differ only in their `Planner`, which has
//
//   Cost: ordered, and lower is better.
//   void Candidates(const Ask&, NodeIndex::Visit): promising nodes first, until told to stop.
//   std::optional<Cost> Evaluate(NodeId, const Resources& need, const Match&)
//   std::vector<NodeId> Accept(): commits the last Evaluate, and returns nodes that got cheaper.
//
// The search compares 32 nodes, and two more for each further task, so its cost does not grow with
// the pool. After a failure, the hold keeps the tasks placed so far.
template <typename Planner>
bool PlaceHold(State& state, Hold& hold, const Layout& layout, Planner& planner) {
  constexpr size_t kNodesCompared = 32;
  for (const Ask& ask : layout) {
    using Candidate = std::tuple<typename Planner::Cost, int, NodeId>;
    absl::btree_set<Candidate> candidates;
    absl::flat_hash_set<NodeId> seen;
    const auto evaluate = [&](NodeId node) -> std::optional<Candidate> {
      if (!state.nodes.at(node).online || !ask.Allows(node)) return std::nullopt;
      if (ask.apart && hold.nodes.contains(node)) return std::nullopt;
      const auto cost = planner.Evaluate(node, NeedOn(hold, node, ask), *ask.match);
      if (!cost) return std::nullopt;
      return Candidate(*cost, -ask.match->at(node).preference, node);
    };
    const auto consider = [&](NodeId node) {
      if (const std::optional<Candidate> candidate = evaluate(node)) candidates.insert(*candidate);
    };
    for (int placed = 0; placed < ask.count;) {
      if (candidates.empty()) {
        planner.Candidates(ask, [&](NodeId node) {
          if (seen.insert(node).second) consider(node);
          return candidates.size() >=
                 kNodesCompared + 2 * static_cast<size_t>(ask.count - placed - 1);
        });
      }
      if (candidates.empty()) return false;
      const Candidate best = candidates.extract(candidates.begin()).value();
      const NodeId node = std::get<NodeId>(best);
      // Placing earlier tasks may have changed the node's cost.
      if (const std::optional<Candidate> current = evaluate(node); !current || best < *current) {
        if (current) candidates.insert(*current);
        continue;
      }
      const std::vector<NodeId> cheaper = planner.Accept();
      AddHeldTask(state, hold, node, ask);
      if (++placed == ask.count) break;
      consider(node);
      for (const NodeId other : cheaper) consider(other);
    }
  }
  return true;
}

}  // namespace drover::scheduler
