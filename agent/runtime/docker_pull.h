#pragma once

#include <string>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_request.h"

namespace drover::agent {

struct Image {
  std::string id;
  // As in Attempt.image_digest.
  std::string digest;
  // Its `Config`.
  nlohmann::json config;
};

// Pulls the container's image if needed, with progress in the task's log. NOT_FOUND if the image
// cannot be had, and ABORTED if its registry keeps failing for longer than the task's
// `pull_timeout`.
absl::StatusOr<Image> EnsureImage(const DockerClient& docker, const TaskContainer& container);

}  // namespace drover::agent
