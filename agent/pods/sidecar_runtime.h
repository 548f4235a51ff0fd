// The runtime of an agent inside a Kubernetes pod. The task's containers are in the same pod, and
// their supervisors wait for the agent to send their commands. See docs/internals/architecture.md.
#pragma once

#include <memory>
#include <string>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// Creates the files and folders that the task's containers mount. It must run before those
// containers are created.
absl::Status PrepareMounts(const Task& task);

// `address` is the pod's IP address.
std::unique_ptr<Runtime> MakeSidecarRuntime(std::string address);

}  // namespace drover::agent
