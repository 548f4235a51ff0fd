#pragma once

#include "master/api/http/responses.h"
#include "master/service/tunnel_service.h"

// drover.v1 as JSON, in the standard mapping of Protocol Buffers.
namespace drover::api {

inline constexpr char kGatewayPrefix[] = "/v1/";

// Handles a request whose path is kGatewayPrefix and the name of a call.
absl::StatusOr<HttpResponse> CallByJson(service::Router& router,
                                        const service::TunnelService& tunnels,
                                        const HttpRequest& request);

// Returns the gateway's description in OpenAPI 3.0.
std::string DescribeGateway();

}  // namespace drover::api
