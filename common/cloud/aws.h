#pragma once

#include "common/cloud/credential.h"
#include "common/net/http_client.h"

namespace drover {

// This process's AWS identity. Like the SDKs, it tries keys in the environment, a web identity, a
// container's credentials and the instance's role, in that order. Thread-safe.
class AwsIdentity {
 public:
  explicit AwsIdentity(const std::string& metadata_endpoint);

  // Sets the call's login, and adds the session token if there is one.
  absl::Status Sign(HttpCall& call);

 private:
  CredentialCache cache_;
};

}  // namespace drover
