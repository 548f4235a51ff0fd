#pragma once

#include "common/base/reloadable.h"
#include "master/auth/authenticator.h"
#include "master/auth/vault.h"
#include "master/authz/interceptor.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/config/master_config.h"
#include "master/service/router.h"
#include "master/service/tunnel.h"
#include "master/store/database.h"

namespace drover::service {

// Serves links to tasks' endpoints, and creates tunnels into tasks.
class TunnelService {
 public:
  TunnelService(Router& router, const Reloadable<config::MasterConfig>& config,
                store::Database& database, auth::Authenticator& authenticator,
                const auth::Vault& vault, backends::AgentSessions& agents,
                const backends::CommandDispatcher& dispatcher,
                const authz::Interceptor& interceptor);

  absl::StatusOr<v1::Link> GetLink(const Caller& caller, const v1::GetLinkRequest& request);

  // Creates a tunnel for Attach or the proxy, which bypass the router. The caller must authorize
  // and open it.
  std::shared_ptr<Tunnel> NewTunnel(const auth::Credentials& credentials,
                                    v1::AttachRequest request) const;

 private:
  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Authenticator& authenticator_;
  const auth::Vault& vault_;
  backends::AgentSessions& agents_;
  const backends::CommandDispatcher& dispatcher_;
  const authz::Interceptor& interceptor_;
};

}  // namespace drover::service
