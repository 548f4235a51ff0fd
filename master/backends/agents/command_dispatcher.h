#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <string>

#include "common/base/ids.h"
#include "common/base/reloadable.h"
#include "common/os/file_tree.h"
#include "master/auth/certificates.h"
#include "master/auth/directory.h"
#include "master/auth/vault.h"
#include "master/backends/agents/agent_sessions.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"

namespace drover::backends {

// Sends the core's commands to agents once they are committed. It adds what neither the core nor
// the database may hold: secrets, the credential of the master's bucket, and a task's token.
// Thread-safe.
class CommandDispatcher {
 public:
  CommandDispatcher(const Reloadable<config::MasterConfig>& config,
                    const Reloadable<auth::Certificates>& certificates, std::string signing_key,
                    auth::Directory& directory, const auth::Vault& vault, engine::Engine& engine,
                    AgentSessions& agents);

  // Sends a storage request to an agent, and waits for its end. The agent's data goes to `sink`.
  absl::Status CallStorage(SessionId session, const v1::StorageRequest& request,
                           const ByteSink& sink) const;
  // The same for the agent named `writer` or, if that is disconnected, one that is likely to reach
  // the same storage.
  absl::Status CallStorageNear(const std::string& writer, const v1::StorageRequest& request,
                               const ByteSink& sink) const;

  // Returns the agent's session, or UNAVAILABLE while it is not connected.
  absl::StatusOr<SessionId> SessionOf(const std::string& agent) const;

  // Makes a request ready for an agent, by unsealing its bucket's credential or adding the
  // master's.
  absl::Status AddCredentials(v1::StorageRequest& request) const;

 private:
  void Send(SessionId session, v1::MasterMessage message) const;

  const Reloadable<config::MasterConfig>& config_;
  const Reloadable<auth::Certificates>& certificates_;
  const std::string signing_key_;
  auth::Directory& directory_;
  const auth::Vault& vault_;
  engine::Engine& engine_;
  AgentSessions& agents_;
};

}  // namespace drover::backends
