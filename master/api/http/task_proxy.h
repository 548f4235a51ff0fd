// Passes HTTP requests and WebSockets on to tasks' endpoints.
#pragma once

#include "master/api/http/responses.h"
#include "master/service/tunnel_service.h"

namespace drover::api {

inline constexpr char kProxyPrefix[] = "/proxy/";

// A task's pages are untrusted code. They run only on the origin of `proxy_port`, which has no API
// and no login. On `port`, programs can reach the same paths, but browsers are redirected.
enum class Origin { kApi, kPages };

// The parsed destination and credentials of a request to the proxy.
struct ProxyTarget {
  v1::AttachRequest attach;
  auth::Credentials credentials;
  // The request's path is `prefix` followed by `rest`. `prefix` ends with a slash.
  std::string prefix;
  std::string rest;
  Origin origin = Origin::kApi;
};
// Thread-safe.
class TaskProxy {
 public:
  TaskProxy(const Reloadable<config::MasterConfig>& config, auth::Authenticator& authenticator,
            const service::TunnelService& tunnels)
      : config_(config), authenticator_(authenticator), tunnels_(tunnels) {}

  // These two take a request whose path begins with kProxyPrefix.
  HttpResponse Serve(const HttpRequest& request, Origin origin) const;
  auth::Credentials CredentialsOf(const HttpRequest& request, Origin origin) const;

  HttpResponse Forward(const HttpRequest& request, ProxyTarget target) const;

 private:
  const Reloadable<config::MasterConfig>& config_;
  auth::Authenticator& authenticator_;
  const service::TunnelService& tunnels_;
};

// Returns a relay that opens an authorized tunnel, and joins it to the client's connection. `wrap`
// makes the client's Duplex from the relay's socket.
std::shared_ptr<HttpRelay> RelayThrough(const std::shared_ptr<service::Tunnel>& tunnel,
                                        HttpRelay::Kind kind, std::unique_ptr<Duplex> (*wrap)(Fd));

}  // namespace drover::api
