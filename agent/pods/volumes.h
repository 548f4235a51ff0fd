#pragma once

#include <string>

#include "agent/runtime/docker_request.h"
#include "common/model/pod.h"

// A pod's volumes, as folders on the node.
namespace drover::agent {

absl::Status PrepareVolumes(const Task& task);
// Updates the volumes that hold files to match `pod environment`. Each file is replaced atomically.
absl::Status WriteVolumeFiles(const Task& task, const v1::Surroundings& pod_environment);
// Overwrites a file without replacing its inode, as a bind-mounted file needs. The file is never
// empty in between.
absl::Status WriteInPlace(const fs::path& path, const std::string& content);

// A volume in memory is a tmpfs that Docker keeps under this name while any container has it.
std::string MemoryVolumeName(const Task& task, const v1::Volume& volume);
// Returns the entry for Docker's `HostConfig.Mounts`.
absl::StatusOr<nlohmann::json> MountOf(const Task& task, const v1::VolumeMount& mount,
                                       const Environment& variables);

}  // namespace drover::agent
