#pragma once

#include <optional>

#include "master/api/http/responses.h"
#include "master/api/http/task_proxy.h"
#include "master/telemetry/metrics_exporter.h"

namespace drover::api {

inline constexpr char kKubernetesPrefix[] = "/kubernetes";

// Serves another API beside Drover's own. Returns nullopt for a path that it does not handle.
using Adapter = std::function<std::optional<HttpResponse>(const HttpRequest&)>;

// Everything on the HTTP ports. docs/reference/api.md lists the routes. Thread-safe.
class HttpRoutes {
 public:
  HttpRoutes(const Reloadable<config::MasterConfig>& config, auth::Directory& directory,
             auth::Authenticator& authenticator, telemetry::MetricsExporter& metrics,
             const authz::Interceptor& interceptor, service::Router& router,
             const service::TunnelService& tunnels, const TaskProxy& proxy,
             std::vector<Adapter> adapters)
      : config_(config),
        directory_(directory),
        authenticator_(authenticator),
        metrics_(metrics),
        interceptor_(interceptor),
        router_(router),
        tunnels_(tunnels),
        proxy_(proxy),
        adapters_(std::move(adapters)) {}

  // Returns the handlers for the server on `port`, or for the one on `proxy_port`.
  HttpServer::Handlers HandlersFor(Origin origin) const;

  // Handles a request on `port`.
  HttpResponse Answer(const HttpRequest& request) const;

 private:
  HttpResponse Dispatch(const config::MasterConfig& config, const HttpRequest& request) const;
  int64_t BodyLimit(const HttpRequest& request, Origin origin) const;

  const Reloadable<config::MasterConfig>& config_;
  auth::Directory& directory_;
  auth::Authenticator& authenticator_;
  telemetry::MetricsExporter& metrics_;
  const authz::Interceptor& interceptor_;
  service::Router& router_;
  const service::TunnelService& tunnels_;
  const TaskProxy& proxy_;
  const std::vector<Adapter> adapters_;
};

}  // namespace drover::api
