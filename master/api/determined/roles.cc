// Roles, and who has them.

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

const config::AccessRole& RoleWithId(int64_t id) {
  const auto* found = std::ranges::find(config::kRoles, id, &config::AccessRole::id);
  if (found == config::kRoles.end()) ThrowNotFound(absl::StrCat("role ", id));
  return *found;
}

// Determined has more permissions still. These represent each of Drover's rights.
Json RoleJson(const config::AccessRole& role) {
  static const std::map<config::Right, std::vector<const char*>> kPermissions = {
      {config::kView,
       {"VIEW_WORKSPACE", "VIEW_PROJECT", "VIEW_EXPERIMENT_METADATA", "VIEW_EXPERIMENT_ARTIFACTS",
        "VIEW_NSC", "VIEW_TEMPLATES", "VIEW_GLOBAL_CONFIG_POLICIES",
        "VIEW_WORKSPACE_CONFIG_POLICIES"}},
      {config::kViewModels, {"VIEW_MODEL_REGISTRY"}},
      {config::kEdit,
       {"CREATE_EXPERIMENT", "UPDATE_EXPERIMENT", "UPDATE_EXPERIMENT_METADATA", "DELETE_EXPERIMENT",
        "CREATE_MODEL_REGISTRY", "EDIT_MODEL_REGISTRY", "CREATE_TEMPLATES", "UPDATE_TEMPLATES",
        "DELETE_TEMPLATES"}},
      {config::kEditJobs, {"CREATE_NSC", "UPDATE_NSC"}},
      {config::kEditProjects, {"CREATE_PROJECT", "UPDATE_PROJECT"}},
      {config::kManage,
       {"UPDATE_WORKSPACE", "DELETE_WORKSPACE", "DELETE_PROJECT", "ASSIGN_ROLES", "EDIT_WEBHOOKS",
        "VIEW_WEBHOOKS"}},
      {config::kCreateWorkspaces, {"CREATE_WORKSPACE"}},
      {config::kCreateTokens, {"CREATE_TOKEN"}},
      {config::kAdminister, {"ADMINISTRATE_USER"}}};
  const Json scopes = {{"cluster", true}, {"workspace", role.in_workspace}};
  Json permissions = Json::array();
  for (const auto& [right, names] : kPermissions) {
    for (const char* name : (role.rights & right) != 0 ? names : std::vector<const char*>())
      permissions.push_back({{"id", absl::StrCat("PERMISSION_TYPE_", name)},
                             {"name", name},
                             {"scopeTypeMask", scopes}});
  }
  return {{"roleId", role.id},
          {"name", role.name},
          {"permissions", permissions},
          {"scopeTypeMask", scopes}};
}

Json SearchRoles(Exchange& x) {
  Json roles = Json::array();
  for (const config::AccessRole& role : config::kRoles) {
    if (role.in_workspace || x.body.value("workspaceId", Json()).is_null())
      roles.push_back(RoleJson(role));
  }
  return x.Page("roles", roles);
}

struct Holders {
  std::vector<v1::User> users;
  std::vector<v1::Group> groups;
};

// Returns the user and their groups or, if `user` is empty, all users and groups.
Holders HoldersFor(Exchange& x, const std::string& user) {
  Holders holders;
  for (const auto& [name, each] : x.users()) {
    if (user.empty() || name == user) holders.users.push_back(each);
  }
  const v1::ListGroupsResponse all = x.Call<v1::ListGroupsRequest>();
  for (const v1::Group& group : all.groups()) {
    if (user.empty() || std::count(group.members().begin(), group.members().end(), user) > 0)
      holders.groups.push_back(group);
  }
  return holders;
}

Json WithAssignments(Exchange& x, const config::AccessRole& role, const Holders& holders) {
  const auto assignments_of = [&](const auto& candidates, const char* key) {
    Json list = Json::array();
    for (const auto& holder : candidates) {
      for (const v1::Assignment& each : holder.roles()) {
        if (each.role() != role.name) continue;
        Json assignment = {{"role", RoleJson(role)}, {"scopeCluster", each.workspace().empty()}};
        assignment["scopeWorkspaceId"] =
            each.workspace().empty() ? Json() : Json(x.WorkspaceId(each.workspace()));
        list.push_back({{key, holder.id()}, {"roleAssignment", assignment}});
      }
    }
    return list;
  };
  return {{"role", RoleJson(role)},
          {"userRoleAssignments", assignments_of(holders.users, "userId")},
          {"groupRoleAssignments", assignments_of(holders.groups, "groupId")}};
}

Json RolesOf(Exchange& x, const Holders& holders) {
  Json roles = Json::array();
  for (const config::AccessRole& role : config::kRoles) {
    Json each = WithAssignments(x, role, holders);
    if (!each["userRoleAssignments"].empty() || !each["groupRoleAssignments"].empty())
      roles.push_back(each);
  }
  return {{"roles", roles}};
}

Json Summarize(Exchange& x, const Holders& holders) {
  Json summary = {{"roles", Json::array()}, {"assignments", Json::array()}};
  const Json held = RolesOf(x, holders);
  for (const Json& role : held["roles"]) {
    Json scopes = {{"roleId", role["role"]["roleId"]},
                   {"scopeCluster", false},
                   {"scopeWorkspaceIds", Json::array()}};
    for (const char* kind : {"userRoleAssignments", "groupRoleAssignments"}) {
      for (const Json& each : role[kind]) {
        const Json id = each["roleAssignment"].value("scopeWorkspaceId", Json());
        id.is_null() ? void(scopes["scopeCluster"] = true)
                     : scopes["scopeWorkspaceIds"].push_back(id);
      }
    }
    summary["roles"].push_back(role["role"]);
    summary["assignments"].push_back(scopes);
  }
  return summary;
}

Json OwnPermissions(Exchange& x) {
  Holders own = HoldersFor(x, x.cluster.user());
  if (x.cluster.admin()) own.users.at(0).add_roles()->set_role("ClusterAdmin");
  return Summarize(x, own);
}

Json DescribeRoles(Exchange& x) {
  Json roles = Json::array();
  const Holders all = HoldersFor(x, "");
  for (const int64_t id : x.body.at("roleIds"))
    roles.push_back(WithAssignments(x, RoleWithId(id), all));
  return {{"roles", roles}};
}

Json Assign(Exchange& x, bool remove) {
  for (const std::string kind : {"user", "group"}) {
    for (const Json& each : x.body.value(kind + "RoleAssignments", Json())) {
      const int64_t holder = each.at(kind + "Id");
      const Json workspace = each.at("roleAssignment").value("scopeWorkspaceId", Json());
      const v1::Group group = kind == "group" ? GroupWithId(x, holder) : v1::Group();
      const v1::User user = kind == "user" ? x.UserWithId(holder) : v1::User();
      const char* role = RoleWithId(each["roleAssignment"].at("role").at("roleId")).name;
      const std::string scope = workspace.is_null() ? "" : x.WorkspaceWithId(workspace).name();
      const bool held = std::ranges::any_of(kind == "user" ? user.roles() : group.roles(),
                                            [&](const v1::Assignment& own) {
                                              return own.role() == role && own.workspace() == scope;
                                            });
      // Drover's call succeeds either way. It goes first, since it checks the caller's right.
      x.Call<v1::AssignRequest>({{kind, user.name() + group.name()},
                                 {"role", role},
                                 {"workspace", scope},
                                 {"remove", remove}});
      if (remove && !held) ThrowNotFound("assignment");
      if (!remove && held) Must(absl::AlreadyExistsError("the assignment's row already exists"));
    }
  }
  return Json::object();
}

}  // namespace

Json MembersJson(Exchange& x, const v1::Workspace& workspace) {
  Holders holders = HoldersFor(x, "");
  const auto narrow = [&](auto& list) {
    for (auto& holder : list) {
      auto& roles = *holder.mutable_roles();
      roles.erase(std::remove_if(roles.begin(), roles.end(),
                                 [&](const v1::Assignment& each) {
                                   return each.workspace() != workspace.name();
                                 }),
                  roles.end());
    }
    std::erase_if(list, [&](const auto& holder) {
      return holder.roles().empty() || !x.MatchesSubstring("name", holder.name());
    });
  };
  narrow(holders.users);
  narrow(holders.groups);
  Json json = {{"assignments", RolesOf(x, holders)["roles"]},
               {"usersAssignedDirectly", Json::array()},
               {"groups", Json::array()}};
  for (const v1::User& user : holders.users)
    json["usersAssignedDirectly"].push_back(UserJson(user));
  for (const v1::Group& group : holders.groups)
    json["groups"].push_back({{"groupId", group.id()}, {"name", group.name()}});
  return json;
}

Routes RoleRoutes() {
  return {
      {"GET", "/permissions/summary", OwnPermissions},
      {"POST", "/roles/search", SearchRoles},
      {"POST", "/roles/search/by-assignability", SearchRoles},
      {"POST", "/roles/search/by-ids", DescribeRoles},
      {"GET", "/roles/search/by-user/*",
       [](Exchange& x) { return RolesOf(x, HoldersFor(x, x.UserWithId(x.PathId()).name())); }},
      {"GET", "/roles/search/by-group/*",
       [](Exchange& x) { return Summarize(x, {.groups = {GroupWithId(x, x.PathId())}}); }},
      {"POST", "/roles/add-assignments", [](Exchange& x) { return Assign(x, false); }},
      {"POST", "/roles/remove-assignments", [](Exchange& x) { return Assign(x, true); }},
  };
}

}  // namespace drover::determined
