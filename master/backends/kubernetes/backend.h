// Runs the attempts of Kubernetes pools as pods. To the core, the nodes are agents like any other.
#pragma once

#include <absl/status/status.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/reloadable.h"
#include "master/auth/certificates.h"
#include "master/backends/agents/pod_host.h"
#include "master/telemetry/report_ingester.h"

namespace drover::kubernetes {

// What a back end uses of the master.
struct Dependencies {
  const Reloadable<config::MasterConfig>& config;
  const Reloadable<auth::Certificates>& certificates;
  std::string cluster_id;
  std::string signing_key;
  engine::Engine& engine;
  backends::AgentSessions& agents;
  telemetry::ReportIngester& ingester;
};

// Checks that a resource manager's credentials can be read. Its API server need not be up.
absl::Status CheckAccess(const Json& manager);

// Starts a back end for each Kubernetes cluster. They run until the process ends, and must not be
// destroyed.
std::vector<std::unique_ptr<backends::PodHost>> StartBackends(const Dependencies& master);

}  // namespace drover::kubernetes
