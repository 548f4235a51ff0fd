#pragma once

#include "master/auth/directory.h"

namespace drover::auth {

// What an identity provider says about a user. Fields that it leaves unset are not changed.
struct RemoteUser {
  std::string name;
  std::optional<std::string> display_name;
  std::optional<bool> admin;
  std::optional<v1::UnixUser> unix_user;
  std::optional<std::set<std::string>> groups;
};

// Updates the user and their groups in the directory, and with `may_create` creates a missing user.
// A local user, who has a password, is never taken over. `audit` must not be null.
absl::Status Provision(Directory& directory, const RemoteUser& remote, bool may_create,
                       const store::AuditHandle& audit);

// Adds a member to a group, or takes one out.
void SetMember(v1::Group& group, const std::string& user, bool member);

}  // namespace drover::auth
