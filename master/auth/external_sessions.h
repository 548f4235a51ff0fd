#pragma once

#include "common/current.h"
#include "master/auth/remote_users.h"
#include "master/config/master_config.h"

namespace drover::auth {

// Tokens that another service issues. Thread-safe.
class ExternalSessions {
 public:
  explicit ExternalSessions(const Current<config::MasterConfig>& config) : config_(config) {}

  absl::StatusOr<RemoteUser> Check(absl::string_view token) const;
  // Asks which tokens are void, if there is somewhere to ask.
  absl::Status Poll();

 private:
  const Current<config::MasterConfig>& config_;
  Current<Json> invalidations_{Json::object()};
};

}  // namespace drover::auth
