#pragma once

#include <string>

#include "agent/config/agent_config.h"

namespace drover::agent {

// Returns why Docker cannot give containers these GPUs, or an empty string.
std::string CheckContainerToolkit(const AgentConfig& config, const Devices& gpus);

}  // namespace drover::agent
