#pragma once

#include <absl/status/statusor.h>

#include "common/config/yaml.h"

namespace drover::auth {

// Returns the claims of a JSON Web Token that has not expired, and that one of the JSON Web Keys in
// `keys` has signed with RS256 or ES256. Otherwise returns UNAUTHENTICATED.
absl::StatusOr<Json> VerifyJwt(absl::string_view token, const Json& keys);

// Converts an RSA public key, in PEM or in the JSON that Go writes, to a JSON Web Key.
absl::StatusOr<Json> ToJsonWebKey(const std::string& text);

// Returns the member `key` of `object`, or "" if it is missing or not a string.
std::string StringMember(const Json& object, const std::string& key);

}  // namespace drover::auth
