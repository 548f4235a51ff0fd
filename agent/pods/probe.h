#pragma once

#include <stop_token>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Tries the part's readiness probe until it has passed, or returns false once it is told to stop.
// `network` is the pod's namespace.
bool AwaitReadiness(const DockerClient& docker, const Part& part, const Fd& network,
                    const std::stop_token& stop);

}  // namespace drover::agent
