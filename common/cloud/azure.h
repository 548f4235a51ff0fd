#pragma once

#include "common/cloud/credential.h"

namespace drover {

// Gets a token for a resource such as "https://storage.azure.com/", using the pod's workload
// identity or else the machine's managed identity.
absl::StatusOr<Credential> NewAzureToken(const std::string& resource);

}  // namespace drover
