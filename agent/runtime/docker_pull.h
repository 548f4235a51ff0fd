#pragma once

#include "agent/runtime/docker_client.h"
#include "agent/runtime/runtime.h"

namespace drover::agent {

// Pulls the task's image if the node lacks it, or if the job asks for that. Progress goes to the
// task's log. A pull that the engine or the registry refuses is NOT_FOUND.
absl::Status EnsureImage(const DockerClient& docker, const Task& task);

}  // namespace drover::agent
