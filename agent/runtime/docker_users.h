#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_request.h"
#include "agent/runtime/users.h"

namespace drover::agent {

// Creates a passwd and group entry for a container that runs as a numeric user. Thread-safe.
class DockerUsers {
 public:
  explicit DockerUsers(const DockerClient& docker) : docker_(docker) {}

  // Adds files, variables and groups to the body for /containers/create.
  absl::Status AddAccount(const TaskContainer& container, const std::string& image_id,
                          nlohmann::json& request);

 private:
  // Returns the image's /etc/passwd and /etc/group, or nullopt if either is not a regular file.
  absl::StatusOr<std::optional<UserFiles>> FilesOf(const TaskContainer& container,
                                                   const std::string& image_id);

  const DockerClient& docker_;
  std::mutex mutex_;
  std::map<std::string, std::optional<UserFiles>> by_image_;
};

}  // namespace drover::agent
