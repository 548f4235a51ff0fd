#pragma once

#include <string>
#include <vector>

#include "agent/runtime/docker_request.h"

// Builds the Docker requests that create a pod. A plain container whose job has its own network
// runs as a pod with one container.
namespace drover::agent {

// The name of the sandbox: the container that only holds the namespaces that the pod's other
// containers share.
std::string SandboxName(const Task& task);
absl::StatusOr<nlohmann::json> SandboxRequest(const Task& task);

// Returns the body of /containers/create for one container of a pod. `image` is the `Config` of its
// image.
absl::StatusOr<nlohmann::json> PodContainerRequest(const TaskContainer& container,
                                                   const nlohmann::json& image);

fs::path HostsPath(const Task& task);

// Lets `user`, in Docker's USER[:GROUP] form, write to the task's working directory and to its
// checkpoint and output folders.
void GrantWriteAccess(const Task& task, const std::string& user);

// A container's environment and command, with all references to variables expanded.
struct LaunchSpec {
  Environment variables;
  std::vector<std::string> command;
};
absl::StatusOr<LaunchSpec> ResolveLaunchSpec(const TaskContainer& container, Environment base,
                                             const nlohmann::json& image);

}  // namespace drover::agent
