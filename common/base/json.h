#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/base/status.h"

namespace drover {

// Parses untrusted JSON. It limits depth and size, so the result is safe to copy and print.
inline absl::StatusOr<nlohmann::json> ParseJson(absl::string_view text) {
  using Json = nlohmann::json;
  // Checks the depth in a pass of its own, since the parser's callback API takes quadratic time.
  struct DepthChecker : nlohmann::detail::json_sax_acceptor<Json> {
    // NOLINTBEGIN(readability-identifier-naming): the library's names.
    bool start_object(size_t /*size*/) { return ++depth <= 64; }
    bool start_array(size_t /*size*/) { return ++depth <= 64; }
    bool end_object() { return --depth >= 0; }
    bool end_array() { return --depth >= 0; }
    // NOLINTEND(readability-identifier-naming)
    int depth = 0;
  };
  DepthChecker checker;
  if (std::count(text.begin(), text.end(), ',') > 2'000'000)
    return Invalid("the JSON has more than 2,000,000 values");
  if (!Json::sax_parse(text.begin(), text.end(), &checker))
    return Invalid(checker.depth > 64 ? "the JSON has more than 64 levels" : "it is not JSON");
  return Json::parse(text.begin(), text.end());
}

}  // namespace drover
