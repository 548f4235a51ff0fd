#include "common/base/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include <algorithm>
#include <numeric>

namespace drover {
namespace {

size_t EditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

std::string AsJsonString(absl::string_view bytes) {
  return nlohmann::json(std::string(bytes))
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string Suggestion(absl::string_view word, const std::vector<std::string>& candidates) {
  const std::string lower = absl::AsciiStrToLower(word.substr(0, 64));
  size_t nearest = std::max<size_t>(2, lower.size() / 3) + 1;
  std::string result;
  for (const std::string& candidate : candidates) {
    size_t distance = EditDistance(lower, candidate);
    // Transposed letters are the likeliest typo.
    if (distance == 2 && std::ranges::is_permutation(lower, candidate)) distance = 1;
    if (distance < nearest && distance < candidate.size()) {
      nearest = distance;
      result = absl::StrCat("; did you mean ", candidate, "?");
    }
  }
  return result;
}

std::string Count(int64_t number, absl::string_view noun) {
  return absl::StrCat(number, " ", noun, number == 1 ? "" : "s");
}

bool IsText(absl::string_view bytes) {
  if (absl::StrContains(bytes, '\0')) return false;
  return std::ranges::all_of(bytes, absl::ascii_isascii) || ToText(bytes) == bytes;
}

bool IsLabelKey(absl::string_view text) {
  static const RE2 kKey(R"([A-Za-z0-9][\w./-]{0,316})");
  return RE2::FullMatch(std::string(text), kKey);
}

std::string Quote(absl::string_view bytes) {
  constexpr size_t kMaxShownBytes = 80;
  return AsJsonString(
      absl::StrCat(bytes.substr(0, kMaxShownBytes), bytes.size() > kMaxShownBytes ? "..." : ""));
}

std::string ToText(absl::string_view bytes) {
  return absl::StrReplaceAll(nlohmann::json::parse(AsJsonString(bytes)).get<std::string>(),
                             {{absl::string_view("\0", 1), "\uFFFD"}});
}

std::string KindOfMessage(std::string message) {
  static const RE2 kDetail(R"("(\\.|[^"\\])*"|\d+|; did you mean .*)", RE2::Latin1);
  RE2::GlobalReplace(&message, kDetail, "");
  return message;
}

std::string HostAndPort(absl::string_view host, int port) {
  const bool bracket = absl::StrContains(host, ':');
  return absl::StrCat(bracket ? "[" : "", host, bracket ? "]:" : ":", port);
}

bool IsUuid(const std::string& text) {
  static const RE2 kUuid("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}");
  return RE2::FullMatch(text, kUuid);
}

}  // namespace drover
