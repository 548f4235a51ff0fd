// Commands for logins, users and the cluster's upkeep.

#include "cli/commands/access.h"

#include <absl/strings/ascii.h>

#include <string>
#include <vector>

#include "cli/commands/arguments.h"
#include "cli/flags/request_command.h"
#include "common/base/text.h"
#include "common/base/time.h"

namespace drover::cli {
namespace {

void AddLogin(CommandLine& line) {
  auto& options = line.NewValue<LoginOptions>();
  CLI::App& login = line.Add("login", "Log in to a cluster, which later commands then use",
                             [&] { return Login(options); });
  login.add_option("addresses", options.addresses, "Each master's HOST[:PORT], with commas")
      ->required();
  CLI::Option* user = login.add_option("--user", options.user, "Asks for this user's password");
  login.add_flag("--sso", options.sso, "Log in with OpenID Connect")->excludes(user);
  CLI::Option* pin =
      login.add_option("--fingerprint", options.fingerprint, "Of the cluster's private authority");
  CLI::Option* file =
      login.add_option("--ca-file", options.ca_file, "Or that authority itself")->excludes(pin);
  login.add_flag("--plain-text", options.plain_text, "Do without TLS")->excludes(pin, file);
  line.Add("logout", "End the session", [&] { return Logout(line.globals); });
  auto& workspace = line.NewValue<std::string>() = "default";
  line.Add("kubeconfig", "Print a file with which kubectl and Kubeflow's SDKs reach this cluster",
           [&] { return PrintKubeconfig(line.globals, workspace); })
      .add_option("-n,--namespace", workspace, "The workspace that they use by default");
}

void AddUsers(CommandLine& line) {
  CLI::App& users = line.AddGroup("user", "Create, change and list users");
  for (const bool create : {true, false}) {
    RequestCommand<v1::SetUserRequest> set(
        line, users, create ? "create" : "set",
        create ? "Create a user, who has no password yet" : "Change what is given");
    set.request().set_create(create);
    set.Text("name", "name", "The user")->required();
    set.Text("--display-name", "display_name", "Their full name");
    set.Switch("--admin,!--no-admin", "admin", "May do everything");
    set.Switch("--disable,!--enable", "disabled", "Cannot log in or use tokens");
    set.Switch("--remote,!--local", "remote", "Logs in through the identity provider");
    set.Option<std::string>("--unix-user", "UID:GID that their tasks run as",
                            [](auto& request, const std::string& text) {
                              *request.mutable_unix_user() =
                                  ValueOrThrow(ParseUser("--unix-user", text));
                            });
    if (create) continue;
    set.Switch("--unlink", "unlink", "Their tasks run as security.default_task");
    set.Text("--rename", "new_name", "Their new name. They must have no unfinished work.");
  }
  auto& name = line.NewValue<std::string>();
  line.Add(users, "password", "Set a password", [&] { return ChangePassword(line.globals, name); })
      .add_option("name", name, "The user (default: you)");
  RequestCommand<v1::ListUsersRequest>(line, users, "list", "List users");

  CLI::App& groups = line.AddGroup("group", "Create, change and list groups of users");
  RequestCommand<v1::SetGroupRequest> set(line, groups, "set",
                                          "Create a group, or change its members");
  set.Text("name", "name", "The group")->required();
  set.Text("--add", "add", "Users, with commas");
  set.Text("--remove", "remove", "Users, with commas");
  set.Text("--rename", "new_name", "Its new name");
  RequestCommand<v1::DeleteGroupRequest>(line, groups, "delete", "Delete a group")
      .Text("name", "name", "The group")
      ->required();
  RequestCommand<v1::ListGroupsRequest>(line, groups, "list", "List groups");

  CLI::App& roles = line.AddGroup("role", "Give or take a role");
  for (const bool remove : {false, true}) {
    RequestCommand<v1::AssignRequest> assign(line, roles, remove ? "take" : "give",
                                             remove ? "Take a role away" : "Give a role");
    assign.request().set_remove(remove);
    assign
        .Text("role", "role",
              "Viewer, Editor, WorkspaceAdmin, WorkspaceCreator, TokenCreator or ClusterAdmin")
        ->required();
    assign.Text("--group", "group", "A group")->excludes(assign.Text("--user", "user", "A user"));
    assign.Text("--workspace", "workspace", "Only there (default: everywhere)");
  }
}

void AddTokens(CommandLine& line) {
  const auto lifetime = [](v1::CreateTokenRequest& request, const std::string& text) {
    *request.mutable_lifetime() = ToProto(ValueOrThrow(ParseDurationFlag("--lifetime", text)));
  };
  CLI::App& tokens = line.AddGroup("token", "Create, list and revoke tokens");
  RequestCommand<v1::CreateTokenRequest> create(line, tokens, "create",
                                                "Print a new token, for scripts");
  create.Text("--user", "user", "Whose (default: yours)");
  create.Text("--description", "description", "What it is for");
  create.Option<std::string>("--lifetime", "Such as 12h or 90d", lifetime);
  RequestCommand<v1::RevokeTokenRequest>(line, tokens, "revoke", "Revoke a token")
      .Text("id", "id", "From the list")
      ->required();
  RequestCommand<v1::ListTokensRequest>(line, tokens, "list", "List valid tokens");

  CLI::App& agents = *line.app.get_subcommand("agent");
  RequestCommand<v1::CreateTokenRequest> invite(line, agents, "invite",
                                                "Print a command that joins nodes to the cluster");
  invite.request().set_join(true);
  invite.Text("--pool", "pool", "The only pool that they may join");
  invite.Option<std::string>("--lifetime", "How long the command works (default: 1h)", lifetime);
  RequestCommand<v1::RevokeAgentRequest>(line, agents, "revoke",
                                         "Disconnect it, and refuse its certificate")
      .Text("name", "name", "The agent")
      ->required();
}

void AddSecrets(CommandLine& line) {
  auto& name = line.NewValue<std::string>();
  CLI::App& secrets =
      line.AddGroup("secret", "Store values that jobs get as variables, with --secret");
  line.Add(secrets, "set", "Store standard input under a name",
           [&] { return SetSecret(line.globals, name, false); })
      .footer(
          "  echo $HF_TOKEN | drover secret set HF_TOKEN\n  drover run --secret HF_TOKEN -- python "
          "train.py")
      ->add_option("name", name, "The variable's name")
      ->required();
  line.Add(secrets, "delete", "Delete one of yours",
           [&] { return SetSecret(line.globals, name, true); })
      .add_option("name", name, "The secret")
      ->required();
  line.Add(secrets, "list", "List the names of yours", [&] { return ListSecrets(line.globals); });
}

void AddAdministration(CommandLine& line) {
  CLI::App& hooks = line.AddGroup("webhook", "Tell a URL when work finishes or is in trouble");
  RequestCommand<v1::CreateWebhookRequest> create(line, hooks, "create", "Create a webhook");
  create
      .Option<std::string>("url", "Where to post",
                           [](auto& request, const std::string& url) {
                             request.mutable_webhook()->set_url(ToText(url));
                           })
      ->required();
  create.Option<std::string>("--workspace", "Only its work (default: all, for admins)",
                             [](auto& request, const std::string& name) {
                               request.mutable_webhook()->set_workspace(ToText(name));
                             });
  create
      .Option<std::string>("--format", "Of the body",
                           [](auto& request, const std::string& format) {
                             request.mutable_webhook()->set_slack(format == "slack");
                           })
      ->check(CLI::IsMember({"plain", "slack"}));
  create
      .Option<std::vector<std::string>>("--phase", "Only these ends",
                                        [](auto& request, const auto& names) {
                                          for (const std::string& name : names) {
                                            if (v1::Phase phase{}; v1::Phase_Parse(
                                                    "PHASE_" + absl::AsciiStrToUpper(name), &phase))
                                              request.mutable_webhook()->add_phases(phase);
                                          }
                                        })
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"completed", "failed", "canceled"}));
  create.command().add_flag_callback(
      "--alerts", [&request = create.request()] { request.mutable_webhook()->set_alerts(true); },
      "Only stalls, idle jobs and quarantines, or with --phase those too");
  v1::Webhook* hook = create.request().mutable_webhook();
  create.command()
      .add_option_function<std::vector<std::string>>(
          "--log-pattern",
          [hook](const std::vector<std::string>& patterns) {
            for (const std::string& pattern : patterns) hook->add_log_patterns(ToText(pattern));
          },
          "A job's first line that matches this regular expression")
      ->allow_extra_args(false);
  create.command().add_option_function<std::string>(
      "--on-request",
      [hook](const std::string& name) {
        hook->set_name(ToText(name));
        hook->set_on_request(true);
      },
      "Only experiments that have this name in integrations.webhooks.webhook_name");
  create.command().add_flag_callback(
      "--task-alerts", [hook] { hook->set_task_alerts(true); },
      "With --on-request: what their tasks send");
  RequestCommand<v1::DeleteWebhookRequest>(line, hooks, "delete", "Delete a webhook")
      .Option<int64_t>("id", "From the list", [](auto& request, int64_t id) { request.set_id(id); })
      ->required();
  RequestCommand<v1::ListWebhooksRequest>(line, hooks, "list",
                                          "List webhooks, and what they have yet to deliver");

  RequestCommand<v1::ListAuditRequest> audit(line, line.app, "audit",
                                             "List who changed what, and who was refused");
  audit.Text("--user", "user", "Only this user's");
  audit.Switch("--refusals", "refusals_only", "Only refusals");
  audit.Option<std::string>(
      "--since", "A date, or a time ago such as 7d", [](auto& request, const std::string& text) {
        *request.mutable_since() = ToProto(ValueOrThrow(ParseTimeFlag("--since", text)));
      });
  RequestCommand<v1::DiagnoseRequest>(line, line.app, "doctor", "Check the master and every agent");
}

}  // namespace

void AddAccess(CommandLine& line) {
  AddLogin(line);
  AddUsers(line);
  AddWorkspaces(line);
  AddTokens(line);
  AddSecrets(line);
  AddAdministration(line);
}

}  // namespace drover::cli
