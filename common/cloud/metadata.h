#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/net/http_client.h"

// Access to a cloud's instance metadata service.
namespace drover {

// Returns the service's URL from `variable`, which is the one that the cloud's SDKs read, or else
// the standard link-local address.
std::string MetadataEndpoint(const char* variable);

// Returns a call that has a short timeout, and never goes through a proxy.
HttpCall MetadataCall(std::string url, std::vector<std::string> headers);

// Reads one value from the metadata service. `cloud` is "aws" or "gcp".
absl::StatusOr<std::string> ReadMetadata(const std::string& cloud, const std::string& endpoint,
                                         const std::string& path);

// Returns the error for a metadata service that gave no credentials, when no other source is left.
// Outside a cloud the service never answers, so a missing answer is not reported as retryable.
// `remedy` says what the user can provide instead.
absl::Status NoCredentialsError(const std::string& remedy, const absl::Status& cause);

}  // namespace drover
