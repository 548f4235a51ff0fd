#pragma once

#include <array>
#include <cstddef>

// The policies that order claimants within a queue. The rest of the scheduler reads only their
// rules, and the master's settings accept each policy's name.
namespace drover::scheduler {

// An index into kPolicies.
enum class Policy { kFairShare, kPriority, kRoundRobin, kShortestFirst };

enum class Preempts { kNever, kIfEnabled, kAlways };

// The criteria of a policy, in the order in which they apply. Claimants that are still equal are
// ordered by their position.
struct PolicyRules {
  const char* name;
  bool by_priority = false;
  // With `share_by: user`, the user who uses least goes first.
  bool by_users_share = false;
  // The claimant that uses least for its weight goes first.
  bool by_share = false;
  // The job that costs least GPU time goes first, among all users of a queue. See costs.h.
  bool by_cost = false;
  // A claimant whose job has just started goes to the back.
  bool by_turns = false;
  Preempts preempts = Preempts::kNever;
};

inline constexpr std::array kPolicies = {
    PolicyRules{.name = "fair_share",
                .by_users_share = true,
                .by_share = true,
                .by_turns = true,
                .preempts = Preempts::kAlways},
    PolicyRules{.name = "priority",
                .by_priority = true,
                .by_users_share = true,
                .preempts = Preempts::kIfEnabled},
    PolicyRules{.name = "round_robin", .by_turns = true},
    PolicyRules{.name = "shortest_first",
                .by_users_share = true,
                .by_cost = true,
                .preempts = Preempts::kAlways},
};

}  // namespace drover::scheduler
