#pragma once

#include <absl/strings/string_view.h>
#include <google/protobuf/message_lite.h>

#include <string>

namespace drover {

// SHA-256, as 64 hexadecimal digits.
std::string Sha256(absl::string_view bytes);

// HMAC-SHA-256, as 32 bytes.
std::string Hmac(absl::string_view key, absl::string_view bytes);

// Compares in constant time, so that timing does not reveal where the strings differ.
bool SecretsAreEqual(absl::string_view a, absl::string_view b);

// Returns `bytes` cryptographically random bytes, as twice as many hexadecimal digits.
std::string RandomHex(int bytes);
// Decodes `text`, which must be hexadecimal.
std::string FromHex(absl::string_view text);

// Returns 32 hexadecimal digits that are the same for equal messages.
std::string DigestOf(const google::protobuf::MessageLite& message);

}  // namespace drover
