#pragma once

#include <absl/time/clock.h>

#include <string>

#include "agent/runtime/docker_client.h"
#include "agent/runtime/docker_limits.h"
#include "agent/runtime/docker_users.h"

namespace drover::agent {

// A Docker engine, with what has been found out about it. Thread-safe.
struct DockerEngine {
  explicit DockerEngine(const std::string& socket) : client(socket), limits(socket) {}

  const DockerClient client;
  // When this agent began to watch the engine.
  const absl::Time watched_since = absl::Now();
  DockerLimits limits;
  DockerUsers users{client};
};

}  // namespace drover::agent
