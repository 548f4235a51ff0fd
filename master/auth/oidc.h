#pragma once

#include "common/config/yaml.h"
#include "master/auth/remote_users.h"

// OpenID Connect's authorization code flow, with PKCE. The nonce and the verifier follow from the
// state, so nothing is remembered between the two steps. `settings` is the `oidc` section.
namespace drover::auth {

// Where to send the browser. `state` is random, and the browser must be able to show that it is
// its.
absl::StatusOr<std::string> BeginOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state);
// Redeems the code that the browser came back with.
absl::StatusOr<RemoteUser> FinishOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state, const std::string& code);

}  // namespace drover::auth
