#pragma once

#include <memory>

#include "common/rpc.h"
#include "master/service/service.h"

// The two gRPC services. They leave everything to the service layer.
namespace drover::api {

std::unique_ptr<grpc::Service> MakeUserApi(service::Service& service);
std::unique_ptr<grpc::Service> MakeAgentLink(service::AgentService& service);

// Without the peer's certificate.
auth::Credentials CredentialsOf(const grpc::ServerContextBase& context);

}  // namespace drover::api
