#pragma once

#include <string>

#include "agent/supervisor/child.h"

namespace drover::supervisor {

// Forks a process that serves one of the agent's requests, as common/os/supervisor_protocol.h
// describes, and then ends.
void ForkTunnelServer(const std::string& folder, const Command& command);

}  // namespace drover::supervisor
