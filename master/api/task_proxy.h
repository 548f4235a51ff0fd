// Passes HTTP requests and WebSockets on to tasks' endpoints.
#pragma once

#include "master/api/http_answers.h"
#include "master/service/tunnel.h"

namespace drover::api {

inline constexpr char kProxyPrefix[] = "/proxy/";

// A task's pages are anybody's code. They run only on the origin of `proxy_port`, where there is no
// API and no login. On `port` programs reach the same paths, and browsers are sent on.
enum class Origin { kApi, kPages };

// For a path that begins with the prefix.
HttpResponse ServeEndpoint(service::Service& service, const HttpRequest& request, Origin origin);
auth::Credentials VisitorOf(const service::Service& service, const HttpRequest& request,
                            Origin origin);

// A request that has been understood.
struct Visit {
  v1::AttachRequest to;
  auth::Credentials credentials;
  // The path as it came is these two together. The first ends with a slash.
  std::string prefix;
  std::string rest;
  Origin origin = Origin::kApi;
};
HttpResponse PassOn(service::Service& service, const HttpRequest& request, Visit visit);

// Opens an admitted tunnel, and joins it to the connection through what `wrap` makes of the socket.
std::shared_ptr<Passage> PassageThrough(const std::shared_ptr<service::Tunnel>& tunnel,
                                        Passage::Kind kind, std::unique_ptr<Duplex> (*wrap)(Fd));

}  // namespace drover::api
