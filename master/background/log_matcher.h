#pragma once

#include <absl/container/flat_hash_map.h>
#include <re2/re2.h>

#include <atomic>
#include <memory>
#include <vector>

#include "master/background/webhook_sender.h"
#include "master/store/logs.h"

namespace drover::background {

// Looks for webhooks' `log_patterns` in tasks' output, and puts the matches into the outbox.
class LogMatcher {
 public:
  LogMatcher(store::Database& database, WebhookSender& sender)
      : database_(database), sender_(sender) {}

  // Thread-safe.
  void OnWebhooksChanged() { stale_ = true; }
  // For one thread only. Without any pattern, it costs nothing.
  absl::Status Scan(const store::AgentReport& report);

 private:
  struct Pattern {
    v1::Webhook webhook;
    std::unique_ptr<const RE2> expression;
  };
  struct Watched {
    v1::Alert alert;
    JobId job{};
    // Those that apply to the job, and have not matched.
    std::vector<const Pattern*> patterns;
    // The beginning of the line that the output has stopped in.
    std::string partial_line;
  };

  absl::Status Reload();
  absl::StatusOr<Watched> Watch(const store::AgentReport& report);

  store::Database& database_;
  WebhookSender& sender_;
  std::atomic<bool> stale_ = true;
  std::vector<Pattern> patterns_;
  absl::flat_hash_map<int64_t, Watched> by_attempt_;
};

}  // namespace drover::background
