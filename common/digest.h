#pragma once

#include <absl/strings/string_view.h>

#include <string>

namespace drover {

// SHA-256, as 64 hexadecimal digits.
std::string Sha256(absl::string_view bytes);

// `bytes` unpredictable bytes, as twice as many hexadecimal digits.
std::string RandomHex(int bytes);

}  // namespace drover
