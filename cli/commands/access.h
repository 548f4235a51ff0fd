#pragma once

#include <string>

#include "cli/commands/commands.h"
#include "drover/v1/api.pb.h"

// Commands for access control and cluster administration. Most make one call each.
namespace drover::cli {

struct LoginOptions {
  std::string addresses;
  std::string user;
  std::string fingerprint;
  std::string ca_file;
  bool plain_text = false;
  bool sso = false;
};

// login.cc
Outcome Login(const LoginOptions& options);
Outcome Logout(const Globals& globals);
Outcome PrintKubeconfig(const Globals& globals, const std::string& workspace);
// Reads a secret from the terminal without echo, or else a line of standard input.
std::string PromptSecret(const std::string& prompt);

// access.cc. Each makes its call, and prints the answer.
Outcome Send(const Globals& globals, const v1::SetUserRequest& request);
Outcome Send(const Globals& globals, const v1::SetGroupRequest& request);
Outcome Send(const Globals& globals, const v1::DeleteGroupRequest& request);
Outcome Send(const Globals& globals, const v1::SetWorkspaceRequest& request);
Outcome Send(const Globals& globals, const v1::DeleteWorkspaceRequest& request);
Outcome Send(const Globals& globals, const v1::SetProjectRequest& request);
Outcome Send(const Globals& globals, const v1::DeleteProjectRequest& request);
Outcome Send(const Globals& globals, const v1::SetPolicyRequest& request);
Outcome Send(const Globals& globals, const v1::GetPolicyRequest& request);
Outcome Send(const Globals& globals, const v1::SetAnnouncementRequest& request);
Outcome Send(const Globals& globals, const v1::AssignRequest& request);
Outcome Send(const Globals& globals, const v1::CreateTokenRequest& request);
Outcome Send(const Globals& globals, const v1::RevokeTokenRequest& request);
Outcome Send(const Globals& globals, const v1::RevokeAgentRequest& request);
Outcome Send(const Globals& globals, const v1::CreateWebhookRequest& request);
Outcome Send(const Globals& globals, const v1::DeleteWebhookRequest& request);
Outcome Send(const Globals& globals, const v1::ListUsersRequest& request);
Outcome Send(const Globals& globals, const v1::ListGroupsRequest& request);
Outcome Send(const Globals& globals, const v1::ListWorkspacesRequest& request);
Outcome Send(const Globals& globals, const v1::ListTokensRequest& request);
Outcome Send(const Globals& globals, const v1::ListWebhooksRequest& request);
Outcome Send(const Globals& globals, const v1::ListAuditRequest& request);
Outcome Send(const Globals& globals, const v1::DiagnoseRequest& request);

// Asks for the new password and, if it is the caller's own, for the old one.
Outcome ChangePassword(const Globals& globals, const std::string& user);

// login.cc. Sets a secret to what standard input holds or, with `remove`, deletes it.
Outcome SetSecret(const Globals& globals, const std::string& name, bool remove);
Outcome ListSecrets(const Globals& globals);

}  // namespace drover::cli
