// Who may connect, and what they may do.

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "common/base/limits.h"
#include "master/config/roles.h"
#include "master/config/sections.h"

namespace drover::config {
namespace {

Schema AuthzSchema() {
  const Schema role = Schema::Integer().Default(2).Check([](Json& id, const Cursor& cursor) {
    const auto* found = std::ranges::find(kRoles, id.get<int64_t>(), &AccessRole::id);
    if (found == kRoles.end() || !found->in_workspace)
      cursor.Error("must be 2 (WorkspaceAdmin), 4 (Viewer) or 5 (Editor)");
  });
  return Section(
             {
                 {"type", Text("basic or rbac.").Default("basic")},
                 {"fallback", Schema::Enum({"basic", "rbac"})
                                  .Help("Used, with a warning, if type is neither.")},
                 {"rbac_ui_enabled",
                  Schema::Boolean().Help(
                      "Tells clients to offer roles. The default is whether they are enforced.")},
                 {"_strict_ntsc_enabled", Schema::Boolean().Warn("deprecated, and has no effect")},
                 {"workspace_creator_assign_role",
                  Section(
                      {{"enabled", Switch(true, "Whoever creates a workspace gets a role in it.")},
                       {"role_id", role.Help("2 (WorkspaceAdmin), 4 (Viewer) or 5 (Editor).")}})},
                 {"strict_job_queue_control",
                  Switch(false, "Only admins may move jobs or change their priority or weight.")},
             })
      .Check([](Json& authz, const Cursor& cursor) {
        if (authz["type"] == "basic" || authz["type"] == "rbac") return;
        if (!authz.contains("fallback")) return cursor["type"].Error("must be basic or rbac");
        authz["type"] = authz["fallback"];
        cursor["type"].Warn("is neither basic nor rbac, so the fallback holds: " +
                            authz["type"].dump());
      });
}

Schema AllowSchema() {
  const Schema words = Schema::ListOf(Schema::String());
  const Schema paths = Schema::ListOf(Schema::String().Check([](Json& path, const Cursor& cursor) {
    if (!path.get<std::string>().starts_with('/')) cursor.Error("must be an absolute path");
  }));
  return Schema::ListOf(Schema::Object({
      {"users", words.Help("Only for these users.")},
      {"workspaces", words.Help("Only in these workspaces.")},
      {"host_paths",
       paths.Help("To mount, or keep checkpoints in. Each may hold *, {user} and {workspace}.")},
      {"read_only_host_paths", paths.Help("To mount for reading.")},
      {"buckets", words.Help("To keep checkpoints in, such as s3://team/{user}.")},
      {"devices", paths.Help("Device files.")},
      {"capabilities", words.Help("Linux capabilities to add, such as IPC_LOCK.")},
      {"networks", words.Help("Docker networks. With host, also hostNetwork and hostPort.")},
      {"any_user", Schema::Boolean().Help("Running as another Unix user than one's own.")},
      {"privileged", Schema::Boolean().Help("Privileged containers, the host's PID and IPC "
                                            "namespaces, unconfined profiles and shared mounts.")},
  }));
}

Schema TokenSchema() {
  const Schema days = Schema::Integer().Min(-1).Max(106751).Default(30).Check(
      [](Json& value, const Cursor& cursor) {
        if (value == -1) value = 106751;
        if (value == 0) cursor.Error("must be above 0, or -1");
      });
  return Section(
             {{"default_lifespan_days", days.Help("How long a new token lasts. -1 is for ever.")},
              {"max_lifespan_days", days.Help("The longest that a user may ask for.")}})
      .Check([](Json& token, const Cursor& cursor) {
        if (token["default_lifespan_days"] > token["max_lifespan_days"])
          cursor["default_lifespan_days"].Error("must not be more than max_lifespan_days");
      });
}

void RequireAll(const Json& section, const Cursor& cursor,
                std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (section.value(key, "").empty()) cursor[key].Error("is required");
  }
}

}  // namespace

Schema SecuritySchema() {
  const Schema id = Schema::Integer().Min(0).Max(0xfffffffe).Default(0);
  const Schema name = Schema::String().Warn("has no effect: tasks get their user by number");

  return Section({
      {"tls", Section({{"cert", Text("The certificate for all ports, with its chain.")},
                       {"key", Text("Its key.")}})
                  .Check([](Json& tls, const Cursor& cursor) {
                    if (!tls.value("cert", "").empty() || !tls.value("key", "").empty())
                      RequireAll(tls, cursor, {"cert", "key"});
                  })},
      {"allow_plain_text", Switch(false, "Listen beyond loopback without TLS.")},
      {"authz", AuthzSchema()},
      {"allow",
       AllowSchema().Help("What the tasks of users who are not admins may have of their nodes.")},
      {"default_task",
       Schema::Object({{"uid", id.Help("Who tasks run as if their owner is not linked to a Unix "
                                       "user. Without the section, that is the agent's user.")},
                       {"gid", id.Help("That user's group.")},
                       {"user", name},
                       {"group", name},
                       {"id", Ignored()},
                       {"user_id", Ignored()}})},
      {"token", TokenSchema()},
      {"initial_user_password",
       Text("The password of admin, if there is no user yet.")
           .Secret()
           .Check([](Json& password, const Cursor& cursor) {
             if (password != "" && password.get<std::string>().size() < limits::kMinPasswordBytes)
               cursor.Error(
                   absl::StrCat("must have ", limits::kMinPasswordBytes, " characters at least"));
           })},
      {"secret_key_file", Text("A file with the key that secrets are sealed with.")},
      {"ssh", Section({{"rsa_key_size", Schema::Integer().Min(1024).Max(16384).Default(2048).Help(
                                            "The bits of a shell's RSA key.")},
                       {"key_type", Schema::Enum({"RSA", "ECDSA", "ED25519"})
                                        .Default("RSA")
                                        .Help("RSA, ECDSA or ED25519.")}})},
  });
}

Schema OidcSchema() {
  const Schema by_number = Schema::String().Warn("has no effect: tasks get their user by number");
  return Section(
             {
                 {"enabled", Switch(false, "Let users log in through OpenID Connect.")},
                 {"provider", Text("Its name, for messages.").Default("the identity provider")},
                 {"idp_sso_url", Url("The issuer.")},
                 {"client_id", Text("What it knows Drover as.")},
                 {"client_secret", Text("The secret for that.").Secret()},
                 {"idp_recipient_url",
                  Url("The master's own URL. The provider sends users to /oidc/callback there.")},
                 {"authentication_claim",
                  Text("The claim that is a user's name.").Default("email")},
                 {"auto_provision_users", Switch(false, "Create users at their first login.")},
                 {"display_name_attribute_name", Text("The claim with their full name.")},
                 {"groups_attribute_name", Text("The claim that lists their groups.")},
                 {"exclude_groups_scope",
                  Switch(false,
                         "Do not ask for the scope groups, even from a provider that lists it.")},
                 {"extra_scopes", Schema::ListOf(Schema::String())
                                      .Help("To ask for beside openid, profile and email.")},
                 {"agent_uid_attribute_name", Text("The claim with their Unix user's number.")},
                 {"agent_gid_attribute_name",
                  Text("The same for its group. The default is the user's number.")},
                 {"agent_user_name_attribute_name", by_number},
                 {"agent_group_name_attribute_name", by_number},
                 {"scim_authentication_attribute", Ignored()},
                 {"always_redirect",
                  Schema::Boolean().Warn(
                      "has no effect: the console always shows its own login page")},
             })
      .Check([](Json& oidc, const Cursor& cursor) {
        if (oidc["enabled"])
          RequireAll(oidc, cursor, {"idp_sso_url", "client_id", "idp_recipient_url"});
      });
}

Schema InternalSchema() {
  const Schema sessions =
      Section({
                  {"jwt_key",
                   Text("An RSA public key. A JWT that it verifies serves as a token.").Secret()},
                  {"login_uri", Url("Where such a token comes from.")},
                  {"logout_uri", Url("Where its session is ended.")},
                  {"invalidation_uri", Url("Asked every minute which of them are void.")},
                  {"org_id", Text("Chooses among a token's OrgRoles.")},
                  {"cluster_id", Text("Chooses among those of its ClusterRoles.")},
              })
          .Check([](Json& section, const Cursor& cursor) {
            if (std::ranges::any_of(section, [](const Json& value) { return value != ""; }))
              RequireAll(section, cursor, {"jwt_key", "org_id"});
          });
  const Schema proxied =
      Schema::Object({
                         {"path_prefix",
                          Text("Users' requests below this path go to another server.").Required()},
                         {"destination", Text("Its URL, with a port.").Required()},
                     })
          .Check([](Json& server, const Cursor& cursor) {
            if (!RE2::FullMatch(server["path_prefix"].get<std::string>(), "(/[^/]+)+"))
              cursor["path_prefix"].Error("must be a path such as /grafana");
            if (!RE2::FullMatch(server["destination"].get<std::string>(),
                                R"((https?://)?[^/]+:\d+(/.*)?)"))
              cursor["destination"].Error("must be a URL with a port");
          });
  return Section(
      {{"audit_logging_enabled", Switch(false, "Also write the audit log to the master's own.")},
       {"preemption_timeout",
        Schema::Custom([](const Cursor& cursor) {
          const Json time = Schema::Duration().Read(cursor);
          return time.is_string() ? Json(absl::ToInt64Seconds(DurationOf(time))) : time;
        }).Help("The default of task_container_defaults.preemption_timeout.")},
       {"external_sessions", sessions},
       {"proxied_servers",
        Schema::ListOf(proxied).Default(Json::array()).Help("Servers behind the master.")}});
}

}  // namespace drover::config
