#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>

#include "common/config/yaml.h"
#include "drover/v1/job.pb.h"
#include "master/core/types.h"

namespace drover::config {

// A pool's `task_container_defaults`, merged with the master's.
struct TaskDefaults {
  v1::Container container;
  // A trial's grace period.
  absl::Duration preemption_timeout;
  // Shell commands that run before every task's command.
  std::string startup_hook;
};

struct MasterConfig {
  std::string cluster_name;
  std::string bind_address;
  int http_port = 0;
  int grpc_port = 0;
  // A libpq connection string. It holds the password.
  std::string database;
  core::Settings core;
  // Empty if there is none.
  std::string compute_pool;
  std::string aux_pool;
  // By pool.
  std::map<std::string, TaskDefaults> task_defaults;
  // Null if there is none.
  Json checkpoint_storage;
  // Empty if there is none.
  std::string secret_key_file;
  v1::TaskNetwork task_network;
};

// The network for a range such as "10.213.0.0/20", without its port. Nothing if that will not do.
std::optional<v1::TaskNetwork> NetworkOf(const std::string& range);

// `settings` is what MasterSchema read without error.
MasterConfig ToMasterConfig(const Json& settings);

}  // namespace drover::config
