#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "common/base/blocking_queue.h"
#include "common/base/ids.h"
#include "common/net/duplex.h"
#include "common/os/archive.h"
#include "common/os/file_tree.h"
#include "drover/v1/agent.pb.h"

namespace drover::backends {

// The master's end of one connection with an agent. Thread-safe, and never blocks.
class Session {
 public:
  virtual ~Session() = default;
  virtual void Send(v1::MasterMessage message) = 0;
  virtual void Close(const absl::Status& reason) = 0;
};

// The connected agents' sessions. It carries the core's commands to agents, opens tunnels, and asks
// agents to work on checkpoint storage, which the master need not be able to reach. Thread-safe.
class AgentSessions {
 public:
  SessionId Add(std::shared_ptr<Session> session);
  void Remove(SessionId id);

  // Both do nothing for a session that has ended.
  void Send(SessionId id, v1::MasterMessage message);
  void Close(SessionId id, const absl::Status& reason);

  // Sends a request whose identifier is `key`, and waits until the agent has finished it or has
  // been silent for `timeout`. The agent's data goes to `sink`, and a slow sink slows the agent
  // down.
  absl::Status Ask(SessionId id, const std::string& key, v1::MasterMessage request,
                   absl::Duration timeout, const ByteSink& sink);
  // Passes an agent's reply to the waiting Ask, and blocks while that has a backlog. Returns false
  // if no Ask waits for it any more.
  bool AnswerStorage(v1::StorageReply reply);
  // Whether an Ask with this key is in progress.
  bool IsAwaited(const std::string& key);

  // Has the agent open a tunnel, which closes when the result is dropped. Until then
  // `still_allowed` is called every second, on another thread, and the tunnel is cancelled once it
  // returns false.
  absl::StatusOr<std::shared_ptr<Duplex>> OpenTunnel(SessionId id, v1::OpenTunnel request,
                                                     std::function<bool()> still_allowed);
  // Serves the call with which an agent answers OpenTunnel, by handing its stream to the opener.
  // Blocks until `agent` is no longer used.
  void HoldTunnel(const std::string& key, Duplex& agent);

 private:
  using Replies = BlockingQueue<v1::StorageReply>;
  struct PendingTunnel;

  std::shared_ptr<Session> Find(SessionId id);

  std::mutex mutex_;
  int64_t last_session_ = 0;
  absl::flat_hash_map<SessionId, std::shared_ptr<Session>> sessions_;
  absl::flat_hash_map<std::string, std::shared_ptr<Replies>> requests_;
  absl::flat_hash_map<std::string, std::shared_ptr<PendingTunnel>> pending_tunnels_;
};

}  // namespace drover::backends
