#pragma once

#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Fetches the `Config` of the container's image from its registry, for use where there is no Docker
// engine.
absl::StatusOr<nlohmann::json> FetchImageConfig(const TaskContainer& container);

}  // namespace drover::agent
