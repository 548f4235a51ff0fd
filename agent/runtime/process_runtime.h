#pragma once

#include <memory>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// Runs tasks without an image as processes on the host. It logs once which limits it lacks the
// privilege to enforce.
std::unique_ptr<Runtime> MakeProcessRuntime();

}  // namespace drover::agent
