#pragma once

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Pulls the part's image if it must, with progress in the task's log, and returns the image's
// `Config`. NOT_FOUND if there is no such image to be had.
absl::StatusOr<nlohmann::json> EnsureImage(const DockerClient& docker, const Part& part);

}  // namespace drover::agent
