#pragma once

#include <atomic>
#include <set>
#include <thread>

#include "common/base/blocking_queue.h"
#include "common/base/reloadable.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/webhooks.h"

namespace drover::background {

// Returns the key that signs a webhook's messages, unless the settings have one key for all
// webhooks.
std::string WebhookKey(const std::string& signing_key, int64_t webhook);

// Whether the webhook is to hear of work with this spec.
bool IsWebhookFor(const v1::Webhook& webhook, const v1::JobSpec& spec);

// Delivers each message in the outbox at least once. A slow webhook delays only its own messages.
// Thread-safe.
class WebhookSender {
 public:
  WebhookSender(const Reloadable<config::MasterConfig>& config, store::Database& database,
                engine::Engine& engine, std::string signing_key);
  ~WebhookSender();

  void OnWebhookCreated() { has_webhooks_ = true; }
  // Call it after store::AddToOutbox.
  void Wake() { wakes_.Put(0, /*capacity=*/1); }

 private:
  void OnCommit(const core::Records& changes);
  void Run();
  void Deliver(const store::OutboxEntry& entry);
  absl::StatusOr<bool> IsWanted(const store::OutboxEntry& entry) const;
  absl::Status Send(const store::OutboxEntry& entry) const;

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  const std::string signing_key_;
  std::atomic<bool> has_webhooks_ = true;
  // Carries the identifier of a webhook whose delivery has ended, or zero when the outbox may have
  // grown.
  BlockingQueue<int64_t> wakes_;
  std::jthread thread_;
};

}  // namespace drover::background
