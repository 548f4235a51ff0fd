#pragma once

#include <memory>

#include "common/rpc.h"
#include "master/auth/authenticator.h"
#include "master/service/agent_service.h"
#include "master/service/service.h"

// The two gRPC services. They check the token, and leave everything else to the service layer.
namespace drover::api {

std::unique_ptr<grpc::Service> MakeUserApi(auth::Authenticator& authenticator,
                                           service::Service& service);
std::unique_ptr<grpc::Service> MakeAgentLink(auth::Authenticator& authenticator,
                                             service::AgentService& service);

inline absl::StatusOr<auth::Caller> Authenticate(auth::Authenticator& authenticator,
                                                 const grpc::ServerContextBase& context,
                                                 auth::Kind kind) {
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) return authenticator.Check("", kind);
  return authenticator.Check({header->second.data(), header->second.size()}, kind);
}

}  // namespace drover::api
