#include "master/auth/remote_users.h"

#include <algorithm>

#include "common/base/text.h"

namespace drover::auth {
namespace {

absl::Status SyncGroups(DirectoryTransaction& transaction, const std::string& user,
                        std::set<std::string> wanted) {
  std::erase_if(wanted, [](const std::string& name) { return !CheckName("group", name).ok(); });
  for (const v1::DirectoryEntry* known : transaction.view().All("group")) {
    const v1::Group& group = known->group();
    if (std::count(group.members().begin(), group.members().end(), user) > 0 &&
        wanted.erase(group.name()) == 0)
      SetMember(*transaction.Edit("group", group.name()).value()->mutable_group(), user, false);
  }
  for (const std::string& name : wanted) {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("group", name));
    SetMember(*entry->mutable_group(), user, true);
  }
  return absl::OkStatus();
}

}  // namespace

void SetMember(v1::Group& group, const std::string& user, bool member) {
  auto& members = *group.mutable_members();
  members.erase(std::remove(members.begin(), members.end(), user), members.end());
  if (member) group.add_members(user);
}

absl::Status Provision(Directory& directory, const RemoteUser& remote, bool may_create,
                       const store::AuditHandle& audit) {
  audit->entry.set_user(remote.name);
  return directory.Change(audit, [&](DirectoryTransaction& transaction) -> absl::Status {
    const v1::DirectoryEntry* known = transaction.view().Find("user/" + remote.name);
    if (known != nullptr ? !known->user().remote() || known->user().disabled() : !may_create)
      return absl::PermissionDeniedError("there is no active remote user " + Quote(remote.name) +
                                         "; an admin can create one");
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("user", remote.name));
    v1::User& user = *entry->mutable_user();
    user.set_remote(true);
    if (remote.display_name) user.set_display_name(*remote.display_name);
    if (remote.admin) user.set_admin(*remote.admin);
    if (remote.unix_user) *user.mutable_unix_user() = *remote.unix_user;
    return remote.groups ? SyncGroups(transaction, remote.name, *remote.groups) : absl::OkStatus();
  });
}

}  // namespace drover::auth
