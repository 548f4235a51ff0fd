#pragma once

#include <stop_token>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Repeats the container's readiness probe until it passes, and returns true. Returns false if
// `stop` is requested first. `network` is the pod's network namespace.
bool AwaitReadiness(const DockerClient& docker, const TaskContainer& container, const Fd& network,
                    const std::stop_token& stop);

}  // namespace drover::agent
