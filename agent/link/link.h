#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/config/agent_config.h"
#include "common/net/duplex.h"
#include "common/os/archive.h"
#include "drover/v1/agent.pb.h"

namespace drover::agent {

// The agent's connection to the master. Thread-safe.
class Link {
 public:
  struct Listener {
    // Returns the first message of a session. Called after the last message of the previous session
    // has been delivered.
    std::function<v1::Hello()> hello;
    std::function<void(v1::MasterMessage)> receive;
  };

  virtual ~Link() = default;

  // Keeps a session open from now on, reconnecting whenever it ends. The listener is called on the
  // link's own thread.
  virtual void Start(Listener listener) = 0;
  // Never blocks. The message is dropped if the session ends first.
  virtual void Send(v1::AgentMessage message) = 0;
  // Whether a session is open.
  virtual bool connected() = 0;
  // Ends the session, so that the next one says Hello again.
  virtual void Reconnect() = 0;

  // Downloads the context archive with this digest into `sink`.
  virtual absl::Status FetchContext(const std::string& digest, const ByteSink& sink) = 0;
  virtual absl::StatusOr<v1::LocateInputResponse> LocateInput(
      const v1::LocateInputRequest& request) = 0;
  // Runs `work`, and sends the master what it writes and what it returns.
  virtual void AnswerStorage(const std::string& id,
                             const std::function<absl::Status(const ByteSink&)>& work) = 0;
  // Answers an OpenTunnel, and runs `work` with the master's end.
  virtual void Tunnel(const std::string& id, const std::function<void(Duplex&)>& work) = 0;
};

// Returns a link over gRPC. If the agent has joined with an invitation, the link also renews its
// certificate.
absl::StatusOr<std::unique_ptr<Link>> MakeGrpcLink(const AgentConfig& config);

// Gets a certificate for a new key, and keeps both in the state folder.
absl::Status Join(const AgentConfig& config, const std::string& addresses, const std::string& token,
                  const std::string& fingerprint);

}  // namespace drover::agent
