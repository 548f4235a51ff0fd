#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>

#include "common/net/http_client.h"

namespace drover::kubernetes {

// The address of an API server and the credentials for it, to be read again at `expiry`.
struct Access {
  std::string server;
  HttpTrust trust;
  std::string token;
  absl::Time expiry;
};

// Reads a kubeconfig's current context or, if the path is empty, this pod's service account.
absl::StatusOr<Access> ReadAccess(const std::string& kubeconfig);

// Returns the namespace of the master's own pod. Empty if the master is not in a pod.
std::string OwnNamespace();

}  // namespace drover::kubernetes
