#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace drover::store {

// Converts a URL such as postgresql://user:password@host/name to options for Connection::Open.
// Neither its errors nor those of connecting with the result quote the password.
absl::StatusOr<std::string> OptionsOfUrl(const std::string& url);

}  // namespace drover::store
