#include "master/api/kubernetes/adapter.h"

#include <absl/algorithm/container.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/text.h"
#include "master/api/http/routes.h"
#include "master/api/kubernetes/handlers.h"

namespace drover::kubernetes_api {
namespace {

// Fills in the exchange's resource and names. Returns whether the path is a resource's.
bool ReadPath(const std::string& path, Exchange& x) {
  static const RE2 kPath(R"(/api(?:s/([\w.-]+))?/(\w+)(?:/namespaces/([\w.-]+))?)"
                         R"(/(\w+)(?:/([\w.-]+)(?:/(\w+))?)?)");
  std::string group;
  std::string plural;
  if (!RE2::FullMatch(path, kPath, &group, &x.version, &x.name_space, &plural, &x.name,
                      &x.subresource))
    return false;
  const auto found = absl::c_find_if(Resources(), [&](const Resource& resource) {
    return resource.group == group && resource.plural == plural &&
           absl::c_linear_search(resource.versions, x.version);
  });
  if (found == Resources().end()) return false;
  x.resource = &*found;
  return found->namespaced ? !x.name_space.empty() || (x.name.empty() && x.request.method == "GET")
                           : x.name_space.empty();
}

absl::StatusOr<HttpResponse> ServeResource(Exchange& x, WriteQueue& writes) {
  const std::string& method = x.request.method;
  if (x.resource->source == Resource::kPods) {
    if (x.subresource == "log" && method == "GET") return SendLog(x);
    if (x.subresource == "exec") return Exec(x);
    if (x.subresource == "portforward") return ForwardPorts(x);
  }
  if (method == "GET" && (x.subresource.empty() || x.subresource == "status"))
    return x.Flag("watch") ? Watch(x) : Read(x);
  if (x.subresource.empty() && !x.resource->is_read_only()) {
    if (x.name.empty() ? method == "POST" : method == "PUT" || method == "PATCH")
      return CreateOrChange(x, writes);
    if (method == "DELETE" && !x.name.empty()) return Delete(x);
  }
  RETURN_IF_ERROR(x.requester.Call(v1::GetClusterRequest()).status());
  return absl::UnimplementedError(
      absl::StrCat("Drover does not serve ", method, " for ", x.name.empty() ? "all " : "",
                   x.resource->QualifiedName(), x.subresource.empty() ? "" : "/", x.subresource));
}

absl::StatusOr<HttpResponse> Serve(const std::string& path, Exchange& x, WriteQueue& writes) {
  if (!x.request.Header("impersonate-user").empty())
    return absl::PermissionDeniedError("Drover does not let one user act as another");
  if (ReadPath(path, x)) return ServeResource(x, writes);
  RETURN_IF_ERROR(x.requester.Call(v1::GetClusterRequest()).status());
  // An empty document has kubectl leave the validation of a List to the server.
  if (path == "/openapi/v2")
    return HttpResponse{.headers = {{"content-type", "application/octet-stream"}}};
  const Json document = x.request.method == "GET" ? DiscoveryDocument(path) : Json();
  if (document.is_null())
    return absl::NotFoundError(absl::StrCat("Drover is no general Kubernetes, and does not serve ",
                                            Quote(path), "; see kubectl api-resources"));
  return HttpResponse{.body = document.dump()};
}

}  // namespace

Adapter::Adapter(service::Router& router, const service::TunnelService& tunnels)
    : router_(router),
      tunnels_(tunnels),
      cache_(std::make_shared<ItemCache>()),
      writes_(std::make_shared<WriteQueue>()) {}

std::optional<api::HttpResponse> Adapter::Answer(const api::HttpRequest& request) const {
  absl::string_view path = request.path;
  if (!absl::ConsumePrefix(&path, api::kKubernetesPrefix) || !absl::StartsWith(path, "/"))
    return std::nullopt;
  const auto exchange = std::make_shared<Exchange>(router_, tunnels_, *cache_, request);
  return Respond(
      [&] { return Serve(std::string(absl::StripSuffix(path, "/")), *exchange, *writes_); });
}

}  // namespace drover::kubernetes_api
