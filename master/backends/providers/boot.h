#pragma once

#include <string>

#include "drover/v1/cluster.pb.h"
#include "master/backends/providers/provider.h"

namespace drover::providers {

// What a new instance's agent is told, and what it will therefore offer. `settings` is a pool's
// `provider`.

// Returns the instance's agent.yaml, without the agent's name and pool.
Json AgentFile(const Json& settings, const MachineSpec& shape, const std::string& spot_cloud);
// Returns what an agent with that file is expected to report on such a machine.
v1::AgentInfo ExpectedAgent(const Json& file, const MachineSpec& shape);
// Returns the Bash script, to be run as root, that configures and starts the agent.
std::string BootScript(const Json& settings, const Json& file, const std::string& join_command);

}  // namespace drover::providers
