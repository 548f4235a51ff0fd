#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/devices/discovery.h"
#include "common/config/schema.h"

namespace drover::agent {

struct AgentConfig {
  // host:port
  std::string master;
  std::string token;
  std::string name;
  std::string pool;
  std::string address;
  fs::path state_dir;
  SlotSettings slots;
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  std::map<std::string, std::string> labels;
  std::vector<v1::Taint> taints;
  std::map<std::string, int64_t> resources;
  // Empty if the Docker runtime is off.
  std::string docker_socket;
  bool process_runtime = false;
  int64_t spool_bytes = 0;
};

// Every key of agent.yaml.
Schema AgentSchema();

// `settings` is what AgentSchema read without error. What they leave out comes from the host.
absl::StatusOr<AgentConfig> ToAgentConfig(const Json& settings);

}  // namespace drover::agent
