#pragma once

#include <absl/time/time.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ids.h"
#include "drover/v1/access.pb.h"
#include "master/config/roles.h"
#include "master/store/audit.h"

namespace drover::auth {

// What a user may do, as bits of config::Right.
struct Rights {
  bool admin() const { return May(config::kAdminister); }
  bool May(config::Right right, const std::string& workspace = "") const {
    const auto found = by_workspace.find(workspace);
    return ((everywhere | (found != by_workspace.end() ? found->second : 0)) & right) != 0;
  }
  // Returns the workspaces in which the user has this right, or nullopt if they have it in all.
  std::optional<std::vector<std::string>> Scope(config::Right right = config::kView) const {
    if (May(right)) return std::nullopt;
    std::vector<std::string> names;
    for (const auto& [name, rights] : by_workspace) {
      if ((rights & right) != 0) names.push_back(name);
    }
    return names;
  }
  bool operator==(const Rights&) const = default;

  uint32_t everywhere = 0;
  std::map<std::string, uint32_t> by_workspace;
  // Whether the user may change only what they own.
  bool own_only = false;
};

// Who makes a call.
struct Caller {
  // Returns the key under which the caller's limits are counted: a task's attempt, a user's name,
  // or else the address.
  std::string Account() const {
    return job ? "attempt/" + std::to_string(Raw(attempt)) : name.empty() ? "@" + address : name;
  }

  // A user's name or, for a task, its job's reference. Empty if the call needs no authentication.
  std::string name;
  std::shared_ptr<const Rights> rights = std::make_shared<Rights>();
  std::string token_id;
  absl::Time login_time = absl::InfinitePast();
  // Set for a task, which has rights only to its own job.
  std::optional<JobId> job;
  AttemptId attempt{};
  // Set instead for a task that acts as its job's owner.
  std::optional<JobId> through_job;
  std::string address;
  // Set if the call is audited. Pass it to whatever makes the change.
  store::AuditHandle audit;
};

}  // namespace drover::auth
