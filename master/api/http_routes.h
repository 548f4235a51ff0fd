#pragma once

#include "master/api/http_server.h"
#include "master/auth/authenticator.h"
#include "master/service/service.h"

namespace drover::api {

// GET /health, which needs no token, and GET /info.
HttpResponse Route(auth::Authenticator& authenticator, service::Service& service,
                   const HttpRequest& request);

}  // namespace drover::api
