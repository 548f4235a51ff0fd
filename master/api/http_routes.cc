#include "master/api/http_routes.h"

#include "common/text.h"

namespace drover::api {
namespace {

HttpResponse Refusal(int status, absl::string_view message) {
  return {status, Json{{"error", ToText(message)}}.dump()};
}

}  // namespace

HttpResponse Route(auth::Authenticator& authenticator, service::Service& service,
                   const HttpRequest& request) {
  if (request.path != "/health" && request.path != "/info") return Refusal(404, "no such route");
  if (request.method != "GET" && request.method != "HEAD")
    return Refusal(405, "only GET is allowed");
  if (request.path == "/health") {
    if (!service.serving()) return Refusal(503, "the master cannot reach its database");
    return {.json = Json{{"status", "serving"}}.dump()};
  }
  const absl::StatusOr<auth::Caller> caller =
      authenticator.Check(request.authorization, auth::Kind::kUser);
  const absl::StatusOr<v1::Cluster> cluster =
      caller.ok() ? service.GetCluster(*caller, {}) : caller.status();
  if (!cluster.ok()) {
    const absl::Status& status = cluster.status();
    return Refusal(absl::IsUnauthenticated(status)    ? 401
                   : absl::IsPermissionDenied(status) ? 403
                                                      : 503,
                   status.message());
  }
  return {.json = Json{{"id", cluster->id()},
                       {"name", cluster->name()},
                       {"version", cluster->version()},
                       {"user", cluster->user()}}
                      .dump()};
}

}  // namespace drover::api
