#pragma once

#include <absl/status/statusor.h>

#include "common/config/yaml.h"

namespace drover::auth {

// The claims of a JSON Web Token that has not expired, and that one of these JSON Web Keys has
// signed with RS256 or ES256. Otherwise UNAUTHENTICATED.
absl::StatusOr<Json> VerifyJwt(absl::string_view token, const Json& keys);

// From an RSA public key in PEM, or as Go writes one in JSON.
absl::StatusOr<Json> WebKeyOf(const std::string& text);

// Empty unless the member is there, and is a string.
std::string TextIn(const Json& object, const std::string& key);

}  // namespace drover::auth
