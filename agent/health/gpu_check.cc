#include "agent/health/gpu_check.h"

#include <string>

#include "agent/runtime/docker_client.h"

namespace drover::agent {

std::string CheckContainerToolkit(const AgentConfig& config, const Devices& gpus) {
  if (config.docker_socket.empty() || gpus.empty() || gpus.front().kind() != "cuda" ||
      HasContainerToolkit(config.slots.root))
    return "";
  // An agent in a container does not see the host's programs.
  const absl::StatusOr<Json> engine =
      DockerClient(config.docker_socket)
          .Call({.method = "GET", .path = "/info", .timeout = absl::Seconds(5)});
  if (engine.ok() && engine->contains("/Runtimes/nvidia"_json_pointer)) return "";
  return "the NVIDIA Container Toolkit is missing; install it, and restart Docker";
}

}  // namespace drover::agent
