#pragma once

#include <nlohmann/json.hpp>

#include <map>
#include <string>
#include <vector>

#include "agent/runtime/runtime.h"
#include "common/model/pod.h"

namespace drover::agent {

// One container of a task. See AttemptFolder.
struct TaskContainer {
  const v1::Container& spec() const {
    return index == 0 ? task.start().container() : task.start().pod().containers(index - 1);
  }
  // The container's resource limits.
  const v1::Resources& limits() const {
    return task.start().has_pod() ? spec().limits() : task.start().resources();
  }
  // The container's GPUs. In a pod, each container gets as many of the task's GPUs as it asked for.
  std::vector<v1::Device> Gpus() const;
  // Unique on the host.
  std::string Name() const;

  const Task& task;
  int index = 0;
};

std::map<std::string, std::string> VariablesOf(const TaskContainer& container);
// Returns the command of a container that is not in a pod. Here and below, `image` is the image's
// `Config`.
std::vector<std::string> CommandLineOf(const v1::Container& container, const nlohmann::json& image);
// Returns the body of /containers/create, without the user's account files and without the settings
// that only pods have.
nlohmann::json ContainerRequest(const TaskContainer& container, const nlohmann::json& image,
                                std::map<std::string, std::string> variables);

// ContainerRequest for a container that is not in a pod. Also gives the attempt's files to the
// task's user.
absl::StatusOr<nlohmann::json> StandaloneContainerRequest(const TaskContainer& container,
                                                          const nlohmann::json& image);

// The task's paths as seen inside its container.
TaskPaths ContainerPaths();
nlohmann::json BindMount(const fs::path& from, const fs::path& to, bool read_only,
                         const std::string& propagation = "");
nlohmann::json LabelsOf(const Task& task);

template <typename Strings>
nlohmann::json ArrayOf(const Strings& strings) {
  return std::vector<std::string>(strings.begin(), strings.end());
}

}  // namespace drover::agent
