#pragma once

#include <functional>
#include <optional>
#include <string>

#include "agent/runtime/docker_engine.h"
#include "agent/runtime/docker_request.h"

// Starts, awaits and removes a container that runs under a supervisor. Every step may be repeated,
// by this agent or the next.
namespace drover::agent {

// Repeats `start` while the engine is down. Returns the task's exit if it could not start.
std::optional<v1::Exit> TryToStart(const Task& task, const std::function<absl::Status()>& start);
absl::Status CreateAndStart(const DockerClient& docker, const std::string& name,
                            const nlohmann::json& request);
// Starts the container unless it has ever been started. `request` builds the body of
// /containers/create from the image's `Config`. Returns the task's exit if the start fails.
std::optional<v1::Exit> StartContainer(
    DockerEngine& engine, const TaskContainer& container,
    const std::function<absl::StatusOr<nlohmann::json>(const nlohmann::json&)>& request);
// Waits for the container to end, and returns its exit.
v1::Exit AwaitContainer(const DockerEngine& engine, const TaskContainer& container);
// Kills all of the task's containers.
void KillContainers(const DockerClient& docker, const Task& task);
// Deletes the container or volume at this API path. A failure is only logged.
void RemoveFromDocker(const DockerClient& docker, const std::string& path);

// Returns the first process of each of the task's containers that is running.
std::vector<pid_t> ContainerProcesses(const DockerClient& docker, const Task& task);

}  // namespace drover::agent
