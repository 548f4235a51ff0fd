#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace drover {

// For the service account in GOOGLE_APPLICATION_CREDENTIALS. It is good for an hour.
absl::StatusOr<std::string> NewGoogleToken(const std::string& scope);

// Reads a path of a machine's metadata service, never through a proxy. `cloud` is "aws" or "gcp".
absl::StatusOr<std::string> ReadMetadata(const std::string& cloud, const std::string& endpoint,
                                         const std::string& path);

}  // namespace drover
