#include "common/config/diagnostics.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace drover {
namespace {

std::string Describe(const Position& at, absl::string_view severity, absl::string_view key,
                     absl::string_view message) {
  std::string text = at.source ? *at.source : "settings";
  if (at.line > 0) absl::StrAppend(&text, ":", at.line, ":", at.column);
  absl::StrAppend(&text, ": ", severity, key.substr(0, 200), key.empty() ? "" : ": ", message);
  return ToText(text);
}

}  // namespace

void Diagnostics::Error(const Position& at, absl::string_view key, absl::string_view message) {
  if (++error_count_ <= limits::kDiagnostics) {
    errors_.emplace_back(at.line, Describe(at, "", key, message));
  }
}

void Diagnostics::Warn(const Position& at, absl::string_view key, absl::string_view message) {
  // Warnings are limited by kind, so that a flood of one kind does not hide the others.
  const std::string kind = KindOfMessage(std::string(message));
  const size_t earlier = warning_counts_[warning_counts_.size() < limits::kDiagnostics ||
                                                 warning_counts_.contains(kind)
                                             ? kind
                                             : ""]++;
  if (earlier < limits::kWarningsPerKind) {
    warnings_.push_back(Describe(at, "warning: ", key, message));
  } else if (earlier == limits::kWarningsPerKind) {
    warnings_.push_back(
        Describe(at, "warning: ", "", "further warnings of this kind are left out"));
  }
}

absl::Status Diagnostics::status() const {
  if (errors_.empty()) return absl::OkStatus();
  auto sorted = errors_;
  std::ranges::stable_sort(sorted, {}, [](const auto& error) { return error.first; });
  std::string text;
  for (const auto& error : sorted) absl::StrAppend(&text, text.empty() ? "" : "\n", error.second);
  if (error_count_ > errors_.size()) {
    absl::StrAppend(&text, "\n(and ", error_count_ - errors_.size(), " more errors)");
  }
  return absl::InvalidArgumentError(text);
}

}  // namespace drover
