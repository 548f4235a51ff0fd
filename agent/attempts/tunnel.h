// Tunnels into a task. Its supervisor opens them from within, so they are the same for every
// runtime, and a command gets the task's user, limits, mounts and variables.
#pragma once

#include <memory>

#include "agent/runtime/attempt_folder.h"
#include "common/net/duplex.h"

namespace drover::agent {

// Relays data between `master` and the command or port in `request`, until the tunnel ends.
// Releases `folder` as soon as the tunnel is open. A null `folder` means that the task is not
// running.
void ServeTunnel(std::shared_ptr<const AttemptFolder> folder, const v1::AttachRequest& request,
                 Duplex& master);

}  // namespace drover::agent
