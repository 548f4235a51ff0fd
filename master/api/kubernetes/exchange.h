#pragma once

#include "master/api/http/responses.h"
#include "master/api/kubernetes/item_cache.h"
#include "master/service/tunnel_service.h"

namespace drover::kubernetes_api {

using api::HttpResponse;

// One request for a resource, with what its path and its query say.
struct Exchange : std::enable_shared_from_this<Exchange> {
  Exchange(service::Router& router, const service::TunnelService& tunnels, ItemCache& cache,
           api::HttpRequest request);

  std::string Query(const std::string& key) const;
  bool Flag(const std::string& key) const;
  // Returns nullopt if the query lacks the key. A negative number is an error.
  absl::StatusOr<std::optional<int64_t>> Number(const std::string& key) const;
  std::string ApiVersion() const { return resource->ApiVersion(version); }
  absl::Status NotFound() const;
  // Parses a body in JSON, YAML or Kubernetes's binary encoding.
  absl::StatusOr<Json> Body() const;
  std::string MediaType() const;

  const api::HttpRequest request;
  const std::multimap<std::string, std::string> query;
  const auth::Credentials credentials;
  service::Requester requester;
  const service::TunnelService& tunnels;
  ItemCache& cache;

  const Resource* resource = nullptr;
  std::string version;
  // Empty for all namespaces, and for a resource that has none.
  std::string name_space;
  std::string name;
  std::string subresource;
};

// Returns a Status object. A `code` of zero is the one that the error's own code stands for.
Json StatusObject(const absl::Status& error, int code = 0);
HttpResponse StatusResponse(const absl::Status& error, int code = 0);
// Returns the response of a handler, which may throw the JSON library's exceptions.
HttpResponse Respond(absl::FunctionRef<absl::StatusOr<HttpResponse>()> handler);

}  // namespace drover::kubernetes_api
