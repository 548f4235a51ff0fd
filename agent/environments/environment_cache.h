#pragma once

#include <mutex>
#include <set>
#include <string>

#include "agent/environments/setup_task.h"
#include "agent/runtime/docker_client.h"

namespace drover::agent {

// Keeps the results of jobs' setups in "environments" of the agent's state folder. Each has a
// folder named after its key and the attempt that made it, and counts once that has a file "ready".
// A setup that ran in a container also has an image. Thread-safe.
class EnvironmentCache {
 public:
  EnvironmentCache(fs::path state_dir, const std::string& docker_socket, int64_t max_bytes)
      : state_dir_(std::move(state_dir)), docker_(docker_socket), max_bytes_(max_bytes) {}

  // Runs the task's setup with `runtime` unless its result is here, and records the result in the
  // attempt's folder. `work` must hold the context alone, and gets the files that the setup wrote.
  absl::Status Provide(const Task& task, Runtime& runtime, const Fd& work,
                       const SetupTask::UnpackContext& unpack);

  // Fills in `task.environment` from that record.
  absl::Status Load(const Task& task) const;

 private:
  // Returns the folder of a usable result with this key, which the attempt then holds. Otherwise
  // returns nothing, and the caller must build it and then erase the key from `building_`.
  absl::StatusOr<std::optional<fs::path>> FindOrClaim(const Task& task, const std::string& key,
                                                      const Fd& work);
  absl::Status Build(const Task& task, Runtime& runtime, const fs::path& folder, const Fd& work,
                     const SetupTask::UnpackContext& unpack);
  // Removes what failed setups have left, and the least recently used results beyond the bound.
  void Evict();

  const fs::path state_dir_;
  const DockerClient docker_;
  const int64_t max_bytes_;
  std::mutex mutex_;
  std::set<std::string> building_;
};

}  // namespace drover::agent
