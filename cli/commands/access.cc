#include "cli/commands/access.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <iostream>
#include <memory>
#include <string>

#include "cli/client/client.h"
#include "cli/output/json_output.h"
#include "cli/output/lister.h"
#include "common/base/status.h"
#include "common/model/findings.h"
#include "common/model/reference.h"

namespace drover::cli {
namespace {

template <typename Request, typename Response>
using Method = grpc::Status (Client::Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Request, typename Response>
absl::StatusOr<Response> CallMaster(const Globals& globals, Method<Request, Response> method,
                                    const Request& request) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  return client->Call(method, request);
}

template <typename Response>
int PrintResponse(const Globals& globals, const Response& response, const std::string& text) {
  if (globals.json()) {
    PrintJson(ToJson(response));
  } else {
    std::cout << text;
  }
  return 0;
}

template <typename Request, typename Response>
Outcome CallAndPrint(const Globals& globals, Method<Request, Response> method,
                     const Request& request) {
  ASSIGN_OR_RETURN(const Response response, CallMaster(globals, method, request));
  return PrintResponse(globals, response, "");
}

template <typename Holder>
std::string RolesOf(const Holder& holder) {
  return absl::StrJoin(holder.roles(), " ", [](std::string* out, const v1::Assignment& assignment) {
    absl::StrAppend(out, assignment.role(), assignment.workspace().empty() ? "" : "@",
                    assignment.workspace());
  });
}

}  // namespace

Outcome Send(const Globals& globals, const v1::SetUserRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetUser, request);
}

Outcome Send(const Globals& globals, const v1::SetGroupRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetGroup, request);
}

Outcome Send(const Globals& globals, const v1::DeleteGroupRequest& request) {
  return CallAndPrint(globals, &Client::Stub::DeleteGroup, request);
}

Outcome Send(const Globals& globals, const v1::SetWorkspaceRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetWorkspace, request);
}

Outcome Send(const Globals& globals, const v1::DeleteWorkspaceRequest& request) {
  return CallAndPrint(globals, &Client::Stub::DeleteWorkspace, request);
}

Outcome Send(const Globals& globals, const v1::SetProjectRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetProject, request);
}

Outcome Send(const Globals& globals, const v1::DeleteProjectRequest& request) {
  return CallAndPrint(globals, &Client::Stub::DeleteProject, request);
}

Outcome Send(const Globals& globals, const v1::SetPolicyRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetPolicy, request);
}

Outcome Send(const Globals& globals, const v1::GetPolicyRequest& request) {
  ASSIGN_OR_RETURN(const auto policies, CallMaster(globals, &Client::Stub::GetPolicy, request));
  PrintJson(ToJson(policies));
  return 0;
}

Outcome Send(const Globals& globals, const v1::SetAnnouncementRequest& request) {
  return CallAndPrint(globals, &Client::Stub::SetAnnouncement, request);
}

Outcome Send(const Globals& globals, const v1::AssignRequest& request) {
  return CallAndPrint(globals, &Client::Stub::Assign, request);
}

Outcome Send(const Globals& globals, const v1::RevokeTokenRequest& request) {
  return CallAndPrint(globals, &Client::Stub::RevokeToken, request);
}

Outcome Send(const Globals& globals, const v1::RevokeAgentRequest& request) {
  return CallAndPrint(globals, &Client::Stub::RevokeAgent, request);
}

Outcome Send(const Globals& globals, const v1::DeleteWebhookRequest& request) {
  return CallAndPrint(globals, &Client::Stub::DeleteWebhook, request);
}

Outcome Send(const Globals& globals, const v1::CreateTokenRequest& request) {
  ASSIGN_OR_RETURN(const v1::Token token, CallMaster(globals, &Client::Stub::CreateToken, request));
  return PrintResponse(globals, token,
                       (request.join() ? token.join_command() : token.secret()) + "\n");
}

Outcome Send(const Globals& globals, const v1::CreateWebhookRequest& request) {
  ASSIGN_OR_RETURN(const v1::Webhook hook,
                   CallMaster(globals, &Client::Stub::CreateWebhook, request));
  return PrintResponse(
      globals, hook,
      absl::StrCat("webhook ", hook.id(), hook.signing_key().empty() ? "" : " signs with ",
                   hook.signing_key(), "\n"));
}

Outcome Send(const Globals& globals, const v1::ListUsersRequest& request) {
  ASSIGN_OR_RETURN(const auto response, CallMaster(globals, &Client::Stub::ListUsers, request));
  Lister lister(globals, {"USER", "NAME", "KIND", "RUNS AS", "ROLES"});
  lister.Add(response.users(), [](const v1::User& user) -> Row {
    const v1::UnixUser& account = user.unix_user();
    return {user.name(), Printable(user.display_name()),
            user.disabled() ? "disabled"
            : user.admin()  ? "admin"
                            : "user",
            user.has_unix_user() ? absl::StrCat(account.uid(), ":", account.gid()) : "",
            RolesOf(user)};
  });
  return lister.Finish(absl::OkStatus());
}

Outcome Send(const Globals& globals, const v1::ListGroupsRequest& request) {
  ASSIGN_OR_RETURN(const auto response, CallMaster(globals, &Client::Stub::ListGroups, request));
  Lister lister(globals, {"GROUP", "MEMBERS", "ROLES"});
  lister.Add(response.groups(), [](const v1::Group& group) -> Row {
    return {Printable(group.name()), absl::StrJoin(group.members(), " "), RolesOf(group)};
  });
  return lister.Finish(absl::OkStatus());
}

Outcome Send(const Globals& globals, const v1::ListWorkspacesRequest& request) {
  ASSIGN_OR_RETURN(const auto response,
                   CallMaster(globals, &Client::Stub::ListWorkspaces, request));
  Lister lister(globals, {"WORKSPACE", "OWNER", "POOLS", "PROJECTS", "DESCRIPTION"});
  lister.Add(response.workspaces(), [](const v1::Workspace& workspace) -> Row {
    Row projects;
    for (const v1::Project& project : workspace.projects())
      projects.push_back(Printable(project.name()) + (project.archived() ? "(archived)" : ""));
    return {Printable(workspace.name()) + (workspace.archived() ? "(archived)" : ""),
            workspace.owner(), absl::StrJoin(workspace.pools(), " "), absl::StrJoin(projects, " "),
            Printable(workspace.description())};
  });
  return lister.Finish(absl::OkStatus());
}

Outcome Send(const Globals& globals, const v1::ListTokensRequest& request) {
  ASSIGN_OR_RETURN(const auto response, CallMaster(globals, &Client::Stub::ListTokens, request));
  Lister lister(globals, {"TOKEN", "KIND", "USER", "EXPIRES", "DESCRIPTION"});
  lister.Add(response.tokens(), [](const v1::Token& token) -> Row {
    return {token.id(), token.kind(), token.name(),
            token.has_expire_time() ? LocalTime(token.expire_time()) : "never",
            Printable(token.description())};
  });
  return lister.Finish(absl::OkStatus());
}

Outcome Send(const Globals& globals, const v1::ListWebhooksRequest& request) {
  ASSIGN_OR_RETURN(const auto response, CallMaster(globals, &Client::Stub::ListWebhooks, request));
  Lister lister(globals, {"WEBHOOK", "URL", "WORKSPACE", "OWNER", "WAITING", "LAST ERROR"});
  lister.Add(response.webhooks(), [](const v1::Webhook& webhook) -> Row {
    return {absl::StrCat(webhook.id()),      Printable(webhook.url()),
            Printable(webhook.workspace()),  webhook.owner(),
            absl::StrCat(webhook.waiting()), Printable(webhook.last_error())};
  });
  return lister.Finish(absl::OkStatus());
}

Outcome Send(const Globals& globals, const v1::ListAuditRequest& request) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Client> client, Client::Find(globals));
  Lister lister(globals, {"TIME", "USER", "FROM", "CALL", "OUTCOME", "REQUEST"});
  return lister.Finish(
      client->ForEachPage(&Client::Stub::ListAudit, request, [&](const auto& page) {
        lister.Add(page.entries(), [](const v1::AuditEntry& entry) -> Row {
          return {LocalTime(entry.time()),   Printable(entry.user()), entry.address(),
                  Printable(entry.method()), entry.outcome(),         entry.request()};
        });
      }));
}

Outcome Send(const Globals& globals, const v1::DiagnoseRequest& request) {
  ASSIGN_OR_RETURN(const v1::Findings findings,
                   CallMaster(globals, &Client::Stub::Diagnose, request));
  if (!globals.json()) return PrintFindings(findings, std::cout);
  PrintJson(ToJson(findings));
  return ExitCodeFor(findings);
}

}  // namespace drover::cli
