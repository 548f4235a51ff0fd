#pragma once

#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Asks the registry of the part's image for its `Config`, where no engine can be asked.
absl::StatusOr<nlohmann::json> FetchImageConfig(const Part& part);

}  // namespace drover::agent
