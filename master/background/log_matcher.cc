#include "master/background/log_matcher.h"

#include <absl/strings/str_split.h>

#include "common/base/text.h"
#include "master/store/history.h"

namespace drover::background {
namespace {

// Of a longer line, this much is matched with what follows it, and is sent.
constexpr size_t kLineBytes = 4096;
constexpr size_t kMaxWatchedAttempts = 50'000;

}  // namespace

absl::Status LogMatcher::Reload() {
  if (!stale_.exchange(false)) return absl::OkStatus();
  const absl::StatusOr<std::vector<v1::Webhook>> webhooks = store::ListWebhooks(database_);
  if (!webhooks.ok()) stale_ = true;
  RETURN_IF_ERROR(webhooks.status());
  by_attempt_.clear();
  patterns_.clear();
  for (const v1::Webhook& webhook : *webhooks) {
    for (const std::string& text : webhook.log_patterns())
      patterns_.push_back({webhook, std::make_unique<const RE2>(text, RE2::Quiet)});
  }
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
