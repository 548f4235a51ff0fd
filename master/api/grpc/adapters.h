#pragma once

#include <memory>

#include "common/net/rpc.h"
#include "master/api/grpc/connections.h"
#include "master/service/agent_service.h"
#include "master/service/tunnel_service.h"

// The two gRPC services. They leave everything to the service layer.
namespace drover::api {

std::unique_ptr<grpc::Service> MakeUserApi(service::Router& router,
                                           const service::TunnelService& tunnels,
                                           Connections& connections);

class AgentLink {
 public:
  virtual ~AgentLink() = default;
  // Starts accepting agents' sessions. Call it after the server has started. The link must then
  // live as long as the process.
  virtual void Start() = 0;
};
std::unique_ptr<AgentLink> AddAgentLink(service::AgentService& service, Connections& connections,
                                        grpc::ServerBuilder& builder);

// Returns the call's address and authorization header, but not the peer's certificate.
auth::Credentials CredentialsOf(const grpc::ServerContextBase& context, const TcpAddress& peer);

}  // namespace drover::api
