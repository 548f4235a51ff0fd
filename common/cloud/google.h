#pragma once

#include "common/cloud/credential.h"

namespace drover {

// Gets a token using the file in GOOGLE_APPLICATION_CREDENTIALS, which is a service account's key
// or describes a federated identity. Without that variable, the token is for the machine's service
// account, which in GKE is the pod's.
absl::StatusOr<Credential> NewGoogleToken(const std::string& scope,
                                          const std::string& metadata_endpoint);

}  // namespace drover
