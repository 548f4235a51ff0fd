#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>

#include <optional>
#include <tuple>
#include <vector>

#include "master/scheduler/gang_search.h"
#include "master/scheduler/holds.h"

namespace drover::scheduler {

// Preemption, moves and reservation choose nodes in the same way. Each has a `Planner`, with
//
//   Cost: ordered, and lower is better.
//   void Candidates(const Ask&, NodeIndex::Visit): promising nodes first, until told to stop.
//   std::optional<Cost> Evaluate(NodeId, const Resources& need, const Match&)
//   std::vector<NodeId> Accept(): commits the last Evaluate, and returns nodes that got cheaper.
//   Room BestCase(NodeId): the most room that the planner could make there.

// One way to place a hold.
struct HoldAttempt {
  Layout layout;
  // The tasks are placed together, in the best case, and not one by one where they cost least.
  bool search;
};

// Returns the ways to try, in order.
inline std::vector<HoldAttempt> HoldAttempts(const Request& request, const Options& options) {
  std::vector<HoldAttempt> attempts;
  for (const Layout& layout : request.Layouts(options.heterogeneous_fits)) {
    if (!request.HasRequiredConstraint()) attempts.push_back({layout, false});
    if (request.HasRequiredConstraint() || IsUnequal(layout)) attempts.push_back({layout, true});
  }
  return attempts;
}

template <typename Planner>
bool PlaceHoldTogether(State& state, Hold& hold, const Layout& layout, Planner& planner) {
  const Request& request = hold.job->lane->request;
  Room room;
  const std::vector<Grant> grants = SearchGang(
      state.nodes, layout,
      ConstraintTracker(state.nodes, layout, request.constraints, state.PeersOf(request)),
      [&](NodeId node) -> const Room& { return room = planner.BestCase(node); },
      SearchOrder::kEmptiest);
  for (const Grant& grant : grants) {
    const Ask& ask = *std::ranges::find(layout, grant.shape, &Ask::shape);
    if (!planner.Evaluate(grant.node, ask.need, *ask.match)) return false;
    planner.Accept();
    AddHeldTask(state, hold, grant.node, ask);
  }
  return !grants.empty();
}

// It compares 32 nodes, and two more for each further task, so its cost does not grow with the
// pool.
template <typename Planner>
bool PlaceHoldOneByOne(State& state, Hold& hold, const Layout& layout, Planner& planner) {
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

// Adds every task of the attempt to a hold, or returns false. After a failure, the hold keeps the
// tasks placed so far.
template <typename Planner>
bool PlaceHold(State& state, Hold& hold, const HoldAttempt& attempt, Planner& planner) {
  return attempt.search ? PlaceHoldTogether(state, hold, attempt.layout, planner)
                        : PlaceHoldOneByOne(state, hold, attempt.layout, planner);
}

}  // namespace drover::scheduler
