#pragma once

#include <optional>
#include <string>

#include "agent/config/agent_config.h"
#include "common/net/route.h"

// What joining a cluster leaves in the state folder: a key, its certificate, the masters' authority
// and their addresses.
namespace drover::agent {

struct Membership {
  Route route;
  // The only pool that the agent may join, or empty for any.
  std::string pool;
};

// Returns nullopt if this node has not joined a cluster.
absl::StatusOr<std::optional<Membership>> ReadMembership(const fs::path& state_dir);
// Replaces the stored membership atomically.
absl::Status WriteMembership(const fs::path& state_dir, const Membership& membership);

// Returns how to reach the masters: the settings' route, completed from the stored membership.
absl::StatusOr<Route> RouteOf(const AgentConfig& config);

}  // namespace drover::agent
