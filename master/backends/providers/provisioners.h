#pragma once

#include <functional>
#include <string>
#include <thread>

#include "common/base/reloadable.h"
#include "master/auth/certificates.h"
#include "master/auth/instances.h"
#include "master/engine/engine.h"

namespace drover::providers {

// What a provisioner uses of the master.
struct Dependencies {
  const Reloadable<config::MasterConfig>& config;
  const Reloadable<auth::Certificates>& certificates;
  std::string cluster_id;
  auth::Instances& instances;
  engine::Engine& engine;
  // Ends the sessions of agents whose instances are no longer wanted.
  std::function<void()> disconnect_revoked;
};

// Runs a provisioner for each pool that has a provider, and follows reloads of the settings.
std::jthread StartProvisioners(const Dependencies& master);

}  // namespace drover::providers
