#pragma once

#include <thread>

#include "master/service/agent_service.h"

namespace drover::providers {

// Runs a provisioner for each pool that has a provider, as the settings are at each moment.
std::jthread StartProvisioners(const service::Parts& parts, service::AgentService& agents);

}  // namespace drover::providers
