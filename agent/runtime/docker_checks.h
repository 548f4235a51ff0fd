#pragma once

#include <nlohmann/json.hpp>

#include <vector>

#include "agent/runtime/docker_request.h"

namespace drover::agent {

// Docker takes groups and folders by name, and a user can change what some names resolve to. So
// this adds supervisor options to `request` that verify, before the command runs, that the
// container got the intended groups and folders.
//
// Keep the returned descriptors open until the container has started: on FUSE, a folder keeps its
// inode number only while it is open.
absl::StatusOr<std::vector<Fd>> AddSupervisorChecks(const TaskContainer& container,
                                                    nlohmann::json& request);

}  // namespace drover::agent
