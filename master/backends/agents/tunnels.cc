// Matches a request for a tunnel with the agent's call that answers it.
#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/backends/agents/agent_sessions.h"

namespace drover::backends {

struct AgentSessions::PendingTunnel {
  void Release() {
    const std::lock_guard lock(mutex);
    still_allowed = nullptr;
    in_use.Close();
  }

  // Gets the agent's stream, or the agent's error.
  BlockingQueue<absl::StatusOr<Duplex*>> agent_stream;
  // Never has an item. It is closed when the opener is done with the stream.
  BlockingQueue<bool> in_use;
  std::mutex mutex;
  std::function<bool()> still_allowed;
};

absl::StatusOr<std::shared_ptr<Duplex>> AgentSessions::OpenTunnel(
    SessionId id, v1::OpenTunnel request, std::function<bool()> still_allowed) {
  const auto tunnel = std::make_shared<PendingTunnel>();
  tunnel->still_allowed = std::move(still_allowed);
  const std::string key = RandomHex(16);
  std::unique_lock lock(mutex_);
  pending_tunnels_[key] = tunnel;
  lock.unlock();

  v1::MasterMessage message;
  request.set_id(key);
  *message.mutable_open_tunnel() = std::move(request);
  Send(id, std::move(message));
  const auto arrived = tunnel->agent_stream.Take(absl::Seconds(15));
  lock.lock();
  pending_tunnels_.erase(key);
  lock.unlock();
  const absl::StatusOr<Duplex*> agent =
      arrived->empty() ? absl::UnavailableError("the task's agent does not answer")
                       : arrived->front();
  if (agent.ok())
    return std::shared_ptr<Duplex>(*agent, [tunnel](Duplex* /*in_use*/) { tunnel->Release(); });
  tunnel->Release();
  return agent.status();
}

void AgentSessions::HoldTunnel(const std::string& key, Duplex& agent) {
  std::unique_lock lock(mutex_);
  const auto found = pending_tunnels_.extract(key);
  lock.unlock();
  v1::Piece first;
  if (!found || !agent.Read(first)) return;
  PendingTunnel& tunnel = *found.mapped();
  if (first.done()) {
    tunnel.agent_stream.Put(absl::FailedPreconditionError("the task cannot be reached: " +
                                                          first.problem().substr(0, 500)));
    return;
  }
  tunnel.agent_stream.Put(&agent);
  while (tunnel.in_use.Take(absl::Seconds(1))) {
    const std::lock_guard check_lock(tunnel.mutex);
    if (tunnel.still_allowed && !tunnel.still_allowed()) agent.Cancel();
  }
}

}  // namespace drover::backends
