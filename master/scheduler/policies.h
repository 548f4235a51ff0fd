#pragma once

#include <array>
#include <cstddef>

// How claimants within a queue are ordered. Everything else asks these rules, and the settings
// offer each of their names.
namespace drover::scheduler {

// An index into kPolicies.
enum class Policy { kFairShare, kPriority, kRoundRobin };

enum class Preempts { kNever, kIfAsked, kAlways };

// In the order in which they decide. Claimants that are still equal go by their position.
struct PolicyRules {
  const char* name;
  bool by_priority = false;
  // With `share_by: user`, the user who holds least goes first.
  bool by_users_share = false;
  // The claimant that holds least for its weight goes first.
  bool by_share = false;
  // One that has just been served goes to the back.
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
                .preempts = Preempts::kIfAsked},
    PolicyRules{.name = "round_robin", .by_turns = true},
};

}  // namespace drover::scheduler
