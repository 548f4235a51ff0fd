#pragma once

#include <nlohmann/json.hpp>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// The body of POST /containers/create for a task. The supervisor is mounted into the container and
// is its process 1, so the image needs nothing of Drover's, and its own entry point is not used.
nlohmann::json ContainerRequest(const Task& task);

}  // namespace drover::agent
