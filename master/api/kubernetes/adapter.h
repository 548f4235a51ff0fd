#pragma once

#include <memory>
#include <optional>

#include "master/api/http/responses.h"
#include "master/service/tunnel_service.h"

namespace drover::kubernetes_api {

class ItemCache;
class WriteQueue;

// Serves the paths under api::kKubernetesPrefix. Thread-safe.
class Adapter {
 public:
  Adapter(service::Router& router, const service::TunnelService& tunnels);

  // Returns nullopt for any other path.
  std::optional<api::HttpResponse> Answer(const api::HttpRequest& request) const;

 private:
  service::Router& router_;
  const service::TunnelService& tunnels_;
  const std::shared_ptr<ItemCache> cache_;
  const std::shared_ptr<WriteQueue> writes_;
};

}  // namespace drover::kubernetes_api
