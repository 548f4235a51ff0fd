#pragma once

#include <optional>

#include "master/api/http_answers.h"

namespace drover::api {

// Serves another API beside Drover's own, and gives nothing for a path that is not its.
using Adapter = std::function<std::optional<HttpResponse>(const HttpRequest&)>;

// docs/api.md lists the routes.
HttpServer::Handlers MakeRoutes(service::Service& service, Adapter adapter);

// For `proxy_port`.
HttpServer::Handlers MakePageRoutes(service::Service& service);

}  // namespace drover::api
