#pragma once

#include <absl/strings/str_replace.h>

#include <string>

namespace drover {

// Quotes text so that a POSIX shell takes it as one word.
inline std::string QuoteForShell(absl::string_view text) {
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

}  // namespace drover
