#pragma once

#include <memory>
#include <string>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// Runs tasks with an image through the engine that listens on `socket`.
std::unique_ptr<Runtime> MakeDockerRuntime(const std::string& socket);

}  // namespace drover::agent
