#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <vector>

#include "master/auth/rights.h"
#include "master/config/master_config.h"

namespace drover::admission {

// Checks the access that a job requests to its nodes against `security.allow`. It runs before the
// master's defaults are added, since those need no permission.
class HostAccessPolicy {
 public:
  // `unix_user` is the user that the caller's tasks run as, if one is configured.
  HostAccessPolicy(const config::MasterConfig& config, const auth::Caller& caller,
                   const std::string& workspace, std::optional<v1::UnixUser> unix_user);

  // Checks the role. Also sets each container's Unix user, and stops the container from switching
  // to another.
  absl::Status Enforce(v1::Role& role) const;
  absl::Status CheckHostNetwork() const { return Require("networks", "host", "the network"); }
  absl::Status CheckStorage(const v1::CheckpointStorage& storage) const;

 private:
  absl::Status CheckContainer(const v1::Container& container, const v1::Pod& pod) const;
  absl::Status CheckPod(const v1::Pod& pod) const;
  absl::Status CheckUser(v1::Container& container) const;
  absl::Status CheckPath(const std::string& path, bool read_only) const;
  // Whether the caller is an admin, or some entry's `key` is true or has a pattern that matches
  // `value`.
  bool Allows(const char* key, const std::string& value = "") const;
  absl::Status Require(const char* key, const std::string& value, absl::string_view what) const;

  const auth::Caller& caller_;
  const std::string& workspace_;
  const std::optional<v1::UnixUser> unix_user_;
  // The entries of `security.allow` that apply to this user in this workspace.
  std::vector<const Json*> entries_;
};

}  // namespace drover::admission
