#include "master/background/log_matcher.h"

#include <absl/strings/str_split.h>
#include <spdlog/spdlog.h>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/store/history.h"

namespace drover::background {
namespace {

// Of a longer line, this much is matched with what follows it, and is sent.
constexpr size_t kLineBytes = 4096;
constexpr size_t kMaxWatchedAttempts = 50'000;
constexpr size_t kMaxQueuedBytes = 64 * limits::kMiB;

size_t QueuedSize(const store::AgentReport& report) {
  return sizeof report + report.report.log().size();
}

}  // namespace

void LogMatcher::Add(const store::AgentReport& report) {
  if (!stale_ && !has_patterns_) return;
  const bool full = queued_bytes_ > kMaxQueuedBytes;
  if (!skipping_.exchange(full) && full)
    spdlog::warn("webhooks' log patterns cannot keep up, so some output is not matched");
  if (full) return;
  store::AgentReport output = {.agent = report.agent};
  output.report.set_attempt_id(report.report.attempt_id());
  output.report.set_log(report.report.log());
  queued_bytes_ += QueuedSize(output);
  reports_.Put(std::move(output));
}

void LogMatcher::Run() {
  while (const auto reports = reports_.Take(absl::InfiniteDuration(), 1)) {
    if (reports_.closed()) return;
    absl::Status scanned;
    while (absl::IsUnavailable(scanned = Scan(reports->front())) && !reports_.closed())
      absl::SleepFor(absl::Milliseconds(200));
    if (!scanned.ok()) spdlog::error("cannot match log patterns: {}", MessageOf(scanned));
    queued_bytes_ -= QueuedSize(reports->front());
  }
}

absl::Status LogMatcher::Reload() {
  if (!stale_) return absl::OkStatus();
  has_patterns_ = true;
  stale_ = false;
  const absl::StatusOr<std::vector<v1::Webhook>> webhooks = store::ListWebhooks(database_);
  if (!webhooks.ok()) stale_ = true;
  RETURN_IF_ERROR(webhooks.status());
  by_attempt_.clear();
  patterns_.clear();
  for (const v1::Webhook& webhook : *webhooks) {
    for (const std::string& text : webhook.log_patterns())
      patterns_.push_back({webhook, std::make_unique<const RE2>(text, RE2::Quiet)});
  }
  has_patterns_ = !patterns_.empty();
  return absl::OkStatus();
}

absl::StatusOr<LogMatcher::Watched> LogMatcher::Watch(const store::AgentReport& report) {
  ASSIGN_OR_RETURN(const std::optional<core::StoredAttempt> stored,
                   store::ReadStoredAttempt(database_, AttemptId{report.report.attempt_id()}));
  Watched watched;
  if (!stored || stored->attempt.agent() != report.agent) return watched;
  watched.job = JobId{stored->job.id()};
  watched.alert.set_type("TASK_LOG");
  watched.alert.set_reference(Reference(watched.job).ToString());
  watched.alert.set_owner(stored->job.owner());
  watched.alert.set_workspace(stored->job.workspace());
  for (const Pattern& pattern : patterns_) {
    if (IsWebhookFor(pattern.webhook, stored->spec)) watched.patterns.push_back(&pattern);
  }
  return watched;
}

absl::Status LogMatcher::Scan(const store::AgentReport& report) {
  RETURN_IF_ERROR(Reload());
  if (patterns_.empty()) return absl::OkStatus();
  const int64_t attempt = report.report.attempt_id();
  if (!by_attempt_.contains(attempt)) {
    if (by_attempt_.size() >= kMaxWatchedAttempts) by_attempt_.clear();
    ASSIGN_OR_RETURN(Watched fresh, Watch(report));
    by_attempt_[attempt] = std::move(fresh);
  }
  Watched& watched = by_attempt_[attempt];
  if (watched.patterns.empty()) return absl::OkStatus();
  const std::string text = watched.partial_line + report.report.log();
  absl::string_view last;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    last = line;
    for (auto at = watched.patterns.begin(); !line.empty() && at != watched.patterns.end();) {
      const Pattern& pattern = **at;
      if (!RE2::PartialMatch({line.data(), line.size()}, *pattern.expression)) {
        ++at;
        continue;
      }
      v1::Alert alert = watched.alert;
      alert.set_pattern(pattern.expression->pattern());
      alert.set_text(ToText(line.substr(0, kLineBytes)));
      RETURN_IF_ERROR(store::AddToOutbox(database_, pattern.webhook.id(), watched.job, alert));
      sender_.Wake();
      at = watched.patterns.erase(at);
    }
  }
  watched.partial_line = std::string(last.substr(last.size() - std::min(last.size(), kLineBytes)));
  return absl::OkStatus();
}

}  // namespace drover::background
