#pragma once

#include <absl/container/flat_hash_map.h>
#include <re2/re2.h>

#include <atomic>
#include <memory>
#include <vector>

#include "common/base/blocking_queue.h"
#include "master/background/webhook_sender.h"
#include "master/store/logs.h"

namespace drover::background {

// Looks for webhooks' `log_patterns` in tasks' output, and puts the matches into the outbox. It has
// a thread of its own, so that costly patterns delay no task. Thread-safe.
class LogMatcher {
 public:
  LogMatcher(store::Database& database, WebhookSender& sender)
      : database_(database), sender_(sender), thread_([this] { Run(); }) {}
  LogMatcher(const LogMatcher&) = delete;
  LogMatcher& operator=(const LogMatcher&) = delete;
  ~LogMatcher() { reports_.Close(); }

  void OnWebhooksChanged() { stale_ = true; }
  // Without any pattern, it costs nothing. Output is skipped while too much waits to be matched.
  void Add(const store::AgentReport& report);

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

  void Run();
  absl::Status Scan(const store::AgentReport& report);
  absl::Status Reload();
  absl::StatusOr<Watched> Watch(const store::AgentReport& report);

  store::Database& database_;
  WebhookSender& sender_;
  std::atomic<bool> stale_ = true;
  std::atomic<bool> has_patterns_ = true;
  std::atomic<size_t> queued_bytes_ = 0;
  std::atomic<bool> skipping_ = false;
  BlockingQueue<store::AgentReport> reports_;
  std::vector<Pattern> patterns_;
  absl::flat_hash_map<int64_t, Watched> by_attempt_;
  std::jthread thread_;
};

}  // namespace drover::background
