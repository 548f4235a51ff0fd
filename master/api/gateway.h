#pragma once

#include "master/api/http_answers.h"

// drover.v1 as JSON, in the standard mapping of Protocol Buffers.
namespace drover::api {

inline constexpr char kGatewayPrefix[] = "/v1/";

absl::StatusOr<HttpResponse> CallByJson(service::Service& service, const HttpRequest& request);

// OpenAPI 3.0.
std::string DescribeGateway();

}  // namespace drover::api
