#pragma once

#include "common/config/yaml.h"
#include "master/auth/remote_users.h"

// OpenID Connect's authorization code flow, with PKCE. The nonce and the verifier are derived from
// the state, so nothing is stored between the two steps. `settings` is the `oidc` section.
namespace drover::auth {

// Returns the provider's URL to send the browser to. `state` must be random, and the caller must
// later check that the same browser comes back with it.
absl::StatusOr<std::string> BeginOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state);
// Redeems the code that the browser came back with.
absl::StatusOr<RemoteUser> FinishOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state, const std::string& code);

}  // namespace drover::auth
