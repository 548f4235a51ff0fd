#pragma once

#include "agent/supervisor/child.h"

namespace drover::supervisor {

// Forks a process that serves one of the agent's requests, as common/supervisor.h describes, and
// then ends.
void OpenDoor(const std::string& folder, const Command& command);

}  // namespace drover::supervisor
