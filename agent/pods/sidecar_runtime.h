// For an agent inside a pod of Kubernetes. The task's containers are beside it, and their
// supervisors await its word. docs/architecture.md describes it.
#pragma once

#include <memory>

#include "agent/runtime/runtime.h"

namespace drover::agent {

// Makes the files and folders that those containers mount, before they are created.
absl::Status PrepareMounts(const Task& task);

// `address` is the pod's.
std::unique_ptr<Runtime> MakeSidecarRuntime(std::string address);

}  // namespace drover::agent
