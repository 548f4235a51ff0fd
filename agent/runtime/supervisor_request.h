#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "agent/runtime/attempt_folder.h"

// Has a supervisor run a command or connect to a port. See supervisor::kOpenTunnel. A task can take
// control of its supervisor, so its answers are not to be trusted.
namespace drover::agent {

struct SupervisorAnswer {
  // A command's exit code arrives here. Closing it hangs up on the command.
  Fd connection;
  // At least one, and none of them blocks.
  std::vector<Fd> streams;
};

// UNAVAILABLE if the supervisor was not reached, so that it has done nothing.
absl::StatusOr<SupervisorAnswer> AskSupervisor(const AttemptFolder& folder, int container_index,
                                               const std::vector<std::string>& words);

// Blocks until the command has ended.
int ReceiveExitCode(const Fd& connection);

}  // namespace drover::agent
