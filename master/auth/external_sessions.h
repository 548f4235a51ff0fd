#pragma once

#include "common/base/reloadable.h"
#include "master/auth/remote_users.h"
#include "master/config/master_config.h"

namespace drover::auth {

// Verifies session tokens that an external service issues. Thread-safe.
class ExternalSessions {
 public:
  explicit ExternalSessions(const Reloadable<config::MasterConfig>& config) : config_(config) {}

  absl::StatusOr<RemoteUser> Check(absl::string_view token) const;
  // Fetches the invalidation times from `invalidation_uri`, if that is set.
  absl::Status Poll();

 private:
  const Reloadable<config::MasterConfig>& config_;
  Reloadable<Json> invalidations_{Json::object()};
};

}  // namespace drover::auth
