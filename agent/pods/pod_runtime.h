#pragma once

#include <memory>
#include <string>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// Runs pods in the Docker engine at this socket. It needs root, to set up their networks.
std::unique_ptr<Runtime> MakePodRuntime(const std::string& socket);

}  // namespace drover::agent
