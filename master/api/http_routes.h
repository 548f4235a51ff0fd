#pragma once

#include "master/api/http_server.h"
#include "master/service/service.h"

namespace drover::api {

// docs/api.md lists the routes.
HttpResponse Answer(service::Service& service, const HttpRequest& request);

}  // namespace drover::api
