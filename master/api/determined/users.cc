// Logins, users and groups.

#include <absl/algorithm/container.h>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

Json LogIn(Exchange& x) {
  const v1::Token token =
      x.Call<v1::LoginRequest>({{"user", x.body.at("username")},
                                {"password", x.body.at("password")},
                                {"prehashed", x.body.value("isHashed", false)}});
  return {{"token", token.secret()},
          {"user", UserJson(x.master.directory.Get("user/" + token.name()).user())}};
}

Json NamedUser(Exchange& x, const std::string& name) {
  if (!x.users().contains(name)) ThrowNotFound("user " + Quote(name));
  return {{"user", UserJson(x.users().at(name))}};
}

Json ListUsers(Exchange& x) {
  x.RejectIfPresent({"roleIdAssignedDirectlyToUser"});
  Json users = Json::array();
  for (const auto& [name, user] : x.users()) {
    if (x.MatchesFilter("active", Json(!user.disabled()).dump()) &&
        x.MatchesFilter("admin", Json(user.admin()).dump()) &&
        x.MatchesSubstring("name", name + " " + user.display_name()))
      users.push_back(UserJson(user));
  }
  x.Sort(users, {{"USER_NAME", "username"},
                 {"DISPLAY_NAME", "displayName"},
                 {"ADMIN", "admin"},
                 {"ACTIVE", "active"}});
  return x.Page("users", users);
}

Json SetUser(Exchange& x, Json request, const Json& fields) {
  for (const auto& [determined_key, drover_key] :
       {std::pair("displayName", "display_name"), {"admin", "admin"}, {"remote", "remote"}}) {
    if (fields.contains(determined_key)) request[drover_key] = fields[determined_key];
  }
  if (fields.value("active", Json()).is_boolean()) request["disabled"] = !fields["active"];
  if (const Json account = fields.value("agentUserGroup", Json()); !account.empty()) {
    for (const auto& [determined_key, drover_key] : {std::pair("agentUid", "uid"),
                                                     {"agentGid", "gid"},
                                                     {"agentUser", "name"},
                                                     {"agentGroup", "group"}}) {
      const Json value = account.value(determined_key, Json());
      if (value.is_null() || value == "") Must(Invalid("agentUserGroup: needs ", determined_key));
      request["unix_user"][drover_key] = value;
    }
  }
  if (const Json password = x.body.value("password", Json()); !password.is_null() && password != "")
    request.update({{"password", password}, {"prehashed", x.body.value("isHashed", false)}});
  return {{"user", UserJson(x.Call<v1::SetUserRequest>(request))}};
}

Json CreateUser(Exchange& x) {
  return SetUser(x, {{"name", x.body.at("user").at("username")}, {"create", true}}, x.body["user"]);
}

Json ChangeUser(Exchange& x) {
  const std::string name = x.UserWithId(x.PathId()).name();
  return SetUser(
      x, {{"name", name}, {"new_name", x.body["username"] == name ? "" : x.BodyText("username")}},
      x.body);
}

Json GroupJson(Exchange& x, const v1::Group& group) {
  Json users = Json::array();
  for (const std::string& name : group.members()) users.push_back(NamedUser(x, name)["user"]);
  return {{"group", {{"groupId", group.id()}, {"name", group.name()}, {"users", users}}}};
}

Json SetGroup(Exchange& x, const std::string& name) {
  Json request = {{"name", name}, {"new_name", x.BodyText("name")}};
  for (const auto& [determined_key, drover_key] :
       {std::pair("addUsers", "add"), {"removeUsers", "remove"}}) {
    for (const int64_t id : x.body.value(determined_key, Json()))
      request[drover_key].push_back(x.UserWithId(id).name());
  }
  return GroupJson(x, x.Call<v1::SetGroupRequest>(request));
}

Json CreateGroup(Exchange& x) {
  const v1::ListGroupsResponse all = x.Call<v1::ListGroupsRequest>();
  const std::string name = x.body.at("name");
  for (const v1::Group& group : all.groups()) {
    if (group.name() == name)
      Must(absl::AlreadyExistsError("there is a group " + Quote(name) + " already"));
  }
  return SetGroup(x, name);
}

Json ChangeGroup(Exchange& x) {
  const v1::Group group = GroupWithId(x, x.PathId());
  for (const int64_t id : x.body["removeUsers"]) {
    if (!absl::c_linear_search(group.members(), x.UserWithId(id).name()))
      ThrowNotFound("member " + Quote(x.UserWithId(id).name()));
  }
  return SetGroup(x, group.name());
}

Json SearchGroups(Exchange& x) {
  const Json user = x.body.value("userId", Json());
  const Json name = x.body.value("name", Json());
  Json groups = Json::array();
  const v1::ListGroupsResponse all = x.Call<v1::ListGroupsRequest>();
  for (const v1::Group& group : all.groups()) {
    const auto& members = group.members();
    if ((name.is_null() || name == group.name()) &&
        (user.is_null() ||
         std::count(members.begin(), members.end(), x.UserWithId(user).name()) > 0))
      groups.push_back({{"group", {{"groupId", group.id()}, {"name", group.name()}}},
                        {"numMembers", members.size()}});
  }
  return x.Page("groups", groups);
}

}  // namespace

Json UserJson(const v1::User& user) {
  Json json = {{"id", user.id()},
               {"username", user.name()},
               {"displayName", user.display_name()},
               {"admin", user.admin()},
               {"active", !user.disabled()},
               {"remote", user.remote()},
               {"agentUserGroup", nullptr},
               {"modifiedAt", nullptr}};
  if (user.has_unix_user())
    json["agentUserGroup"] = {{"agentUid", user.unix_user().uid()},
                              {"agentGid", user.unix_user().gid()},
                              {"agentUser", user.unix_user().name()},
                              {"agentGroup", user.unix_user().group()}};
  return json;
}

v1::Group GroupWithId(Exchange& x, int64_t id) {
  const v1::ListGroupsResponse all = x.Call<v1::ListGroupsRequest>();
  for (const v1::Group& group : all.groups()) {
    if (group.id() == id) return group;
  }
  ThrowNotFound(absl::StrCat("group ", id));
}

Routes UserRoutes() {
  const auto me = [](Exchange& x) { return NamedUser(x, x.cluster.user()); };
  return {
      {"POST", "/auth/login", LogIn, Route::kPublic},
      {"POST", "/auth/logout",
       [](Exchange& x) { return EmptyResponse(x.Call<v1::LogoutRequest>()); }},
      {"GET", "/auth/user", me},
      {"GET", "/me", me},
      {"GET", "^/users/me", [](Exchange& x) { return NamedUser(x, x.cluster.user())["user"]; }},
      {"GET", "/users", ListUsers},
      {"POST", "/users", CreateUser},
      {"GET", "/users/*",
       [](Exchange& x) { return NamedUser(x, x.UserWithId(x.PathId()).name()); }},
      {"PATCH", "/users/*", ChangeUser},
      {"GET", "/users/*/by-username", [](Exchange& x) { return NamedUser(x, x.PathParam()); }},
      {"POST", "/groups", CreateGroup},
      {"POST", "/groups/search", SearchGroups},
      {"GET", "/groups/*", [](Exchange& x) { return GroupJson(x, GroupWithId(x, x.PathId())); }},
      {"PUT", "/groups/*", ChangeGroup},
      {"DELETE", "/groups/*",
       [](Exchange& x) {
         return EmptyResponse(
             x.Call<v1::DeleteGroupRequest>({{"name", GroupWithId(x, x.PathId()).name()}}));
       }},
  };
}

}  // namespace drover::determined
