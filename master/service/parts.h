#pragma once

#include <string>

#include "master/auth/vault.h"
#include "master/backends/agent_backend.h"
#include "master/config/master_config.h"
#include "master/service/checkpoint_collector.h"
#include "master/service/engine.h"
#include "master/service/hub.h"
#include "master/service/ingest.h"
#include "master/store/database.h"

namespace drover::service {

// The running parts of a master, which outlive the services that use them.
struct Parts {
  const config::MasterConfig& config;
  std::string cluster_id;
  store::Database& database;
  Engine& engine;
  Hub& hub;
  Ingest& ingest;
  CheckpointCollector& collector;
  backends::AgentBackend& agents;
  const auth::Vault& vault;
};

}  // namespace drover::service
