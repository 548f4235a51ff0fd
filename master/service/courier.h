#pragma once

#include <atomic>
#include <set>
#include <thread>

#include "common/current.h"
#include "common/mailbox.h"
#include "master/config/master_config.h"
#include "master/store/webhooks.h"

namespace drover::service {

// What a webhook's messages are signed with, unless the settings have one key for all.
std::string WebhookKey(const std::string& signing_key, int64_t webhook);

// Delivers the outbox, at least once. A webhook that is slow holds up only its own messages.
// Thread-safe.
class Courier {
 public:
  Courier(const Current<config::MasterConfig>& config, store::Database& database,
          std::string signing_key);
  ~Courier();

  void NoteCommitted(const core::Records& changes);
  void NoteWebhook() { has_webhooks_ = true; }

 private:
  void Run();
  void Deliver(const store::Letter& letter);
  absl::Status Send(const store::Letter& letter) const;

  const Current<config::MasterConfig>& config_;
  store::Database& database_;
  const std::string signing_key_;
  std::atomic<bool> has_webhooks_ = true;
  // Webhooks whose delivery has ended, or zero for news.
  Mailbox<int64_t> wakes_;
  std::jthread thread_;
};

}  // namespace drover::service
