#pragma once

#include <absl/strings/string_view.h>

#include <cstdint>
#include <string>
#include <vector>

namespace drover {

// Returns "; did you mean X?" for the candidate nearest to `word`, or "" if none is near.
std::string Suggestion(absl::string_view word, const std::vector<std::string>& candidates);

// Returns the number with its noun, such as "1 slot" or "2 slots".
std::string Count(int64_t number, absl::string_view noun);

// Whether this is UTF-8 without NUL, as protobuf, PostgreSQL and the environment all need.
bool IsText(absl::string_view bytes);

// Whether `text` is valid as the key of a label or a taint, or as the name of a resource.
bool IsLabelKey(absl::string_view text);

// A short, quoted and escaped excerpt of arbitrary bytes, for a message.
std::string Quote(absl::string_view bytes);

// Returns `bytes` with NUL and invalid UTF-8 replaced by U+FFFD.
std::string ToText(absl::string_view bytes);

// Strips numbers, quoted text and suggestions from a message, so that messages of the same kind
// compare equal.
std::string KindOfMessage(std::string message);

// "host:port", with an IPv6 address in brackets.
std::string HostAndPort(absl::string_view host, int port);

bool IsUuid(const std::string& text);

}  // namespace drover
