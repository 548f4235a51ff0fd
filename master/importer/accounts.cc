#include "master/importer/accounts.h"

#include <absl/algorithm/container.h>

#include "master/auth/passwords.h"
#include "master/config/roles.h"

namespace drover::importer {
namespace {

void SetLogin(const Json& row, v1::DirectoryEntry& entry, Report& report) {
  v1::User& user = *entry.mutable_user();
  user.set_display_name(row.value("display_name", ""));
  user.set_admin(row.value("admin", false));
  user.set_disabled(!row.value("active", false));
  user.set_remote(row.value("remote", false));
  if (user.remote()) return;
  if (const std::string hash = row.value("password_hash", ""); auth::IsBcryptHash(hash)) {
    entry.set_password_hash(hash);
  } else if (!user.disabled()) {
    report.Add("user " + user.name(),
               "the password was blank, so there is none; drover-master --reset-password NAME "
               "gives one");
  }
}

absl::Status ImportUsers(Source& source, const Names& names, DirectoryEdit& edit, Report& report) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source.Objects(R"(
      SELECT users.id, password_hash, admin, active, display_name, remote, uid, gid, user_, group_
      FROM users LEFT JOIN agent_user_groups ON user_id = users.id ORDER BY users.id)"));
  for (const Json& row : rows) {
    const std::string name = NameIn(names.users, row, "id");
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, edit.Put("user", name));
    if (entry == nullptr) continue;
    if (edit.IsNew("user", name)) {
      SetLogin(row, *entry, report);
      report.Count("user");
    } else {
      report.Add(
          "user " + name,
          "Drover has a user of that name, who keeps their password and rights, and gets the "
          "imported work and roles");
    }
    if (!row.contains("uid") || entry->user().has_unix_user()) continue;
    v1::UnixUser& account = *entry->mutable_user()->mutable_unix_user();
    account.set_uid(row.at("uid"));
    account.set_gid(row.at("gid"));
    account.set_name(row.value("user_", ""));
    account.set_group(row.value("group_", ""));
  }
  return absl::OkStatus();
}

absl::Status ImportGroups(Source& source, const Names& names, DirectoryEdit& edit, Report& report) {
  for (const auto& [number, name] : names.groups) {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, edit.Put("group", name));
    if (entry == nullptr) continue;
    edit.IsNew("group", name)
        ? report.Count("group")
        : report.Add("group " + name,
                     "Drover has a group of that name, which gets the imported members and roles");
    ASSIGN_OR_RETURN(
        const std::vector<Json> members,
        source.Objects("SELECT user_id FROM user_group_membership WHERE group_id = $1 ORDER BY 1",
                       {number}));
    for (const Json& member : members) {
      const std::string user = NameIn(names.users, member, "user_id");
      if (!absl::c_linear_search(entry->group().members(), user))
        entry->mutable_group()->add_members(user);
    }
  }
  return absl::OkStatus();
}

absl::Status ImportRoles(Source& source, const Names& names, DirectoryEdit& edit, Report& report) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source.Objects(R"(
      SELECT group_id, groups.user_id, role_name, scope_workspace_id FROM role_assignments
        JOIN groups ON groups.id = group_id JOIN roles ON roles.id = role_id
        JOIN role_assignment_scopes scopes ON scopes.id = scope_id
      ORDER BY group_id, role_id, scope_id)"));
  for (const Json& row : rows) {
    const bool of_user = row.contains("user_id");
    const std::string kind = of_user ? "user" : "group";
    const std::string holder =
        of_user ? NameIn(names.users, row, "user_id") : NameIn(names.groups, row, "group_id");
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, edit.Put(kind, holder));
    if (entry == nullptr) continue;
    const std::string role = row.at("role_name");
    const std::string workspace = NameIn(names.workspaces, row, "scope_workspace_id");
    const bool scoped = row.contains("scope_workspace_id");
    if (absl::c_none_of(config::kRoles, [&](const config::AccessRole& known) {
          return known.name == role && (!scoped || (known.in_workspace && !workspace.empty()));
        })) {
      report.Add(absl::StrCat(kind, " ", holder, scoped ? " in " : "", workspace),
                 absl::StrCat("Drover has no role ", role, scoped ? " for a workspace" : "",
                              "; give another with drover role give"));
      continue;
    }
    auto& roles = of_user ? *entry->mutable_user()->mutable_roles()
                          : *entry->mutable_group()->mutable_roles();
    if (absl::c_any_of(roles, [&](const v1::Assignment& held) {
          return held.role() == role && held.workspace() == workspace;
        }))
      continue;
    v1::Assignment& added = *roles.Add();
    added.set_role(role);
    added.set_workspace(workspace);
    report.Count("role assignment");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ImportAccounts(Source& source, const Names& names, DirectoryEdit& edit,
                            Report& report) {
  RETURN_IF_ERROR(ImportUsers(source, names, edit, report));
  RETURN_IF_ERROR(ImportGroups(source, names, edit, report));
  return ImportRoles(source, names, edit, report);
}

}  // namespace drover::importer
