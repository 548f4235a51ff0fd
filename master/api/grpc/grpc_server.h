#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "master/service/agent_service.h"
#include "master/service/tunnel_service.h"

namespace drover::api {

// Serves drover.v1.Drover, drover.v1.AgentLink, health and reflection on one port.
class GrpcServer {
 public:
  // The server and the services must last as long as the process.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      const config::MasterConfig& config, const Reloadable<auth::Certificates>& certificates,
      service::Router& router, const service::TunnelService& tunnels,
      service::AgentService& agents);
  virtual ~GrpcServer() = default;

  // Sets the status that the health service reports.
  virtual void SetServing(bool serving) = 0;
};

}  // namespace drover::api
