#pragma once

#include "common/base/reloadable.h"
#include "master/auth/authenticator.h"
#include "master/auth/certificates.h"
#include "master/auth/directory.h"
#include "master/auth/vault.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/service/agent_service.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Serves logins, users, groups, tokens, and users' own secrets.
class IdentityService {
 public:
  IdentityService(Router& router, const Reloadable<config::MasterConfig>& config,
                  const Reloadable<auth::Certificates>& certificates, store::Database& database,
                  auth::Directory& directory, auth::Authenticator& authenticator,
                  const auth::Vault& vault, engine::Engine& engine, AgentService& agent_service);

  absl::StatusOr<v1::Token> Login(const Caller& caller, const v1::LoginRequest& request);
  absl::StatusOr<v1::Done> Logout(const Caller& caller, const v1::LogoutRequest& request);
  absl::StatusOr<v1::User> SetUser(const Caller& caller, const v1::SetUserRequest& request);
  absl::StatusOr<v1::Group> SetGroup(const Caller& caller, const v1::SetGroupRequest& request);
  absl::StatusOr<v1::Done> DeleteGroup(const Caller& caller, const v1::DeleteGroupRequest& request);
  absl::StatusOr<v1::ListUsersResponse> ListUsers(const Caller& caller,
                                                  const v1::ListUsersRequest& request);
  absl::StatusOr<v1::ListGroupsResponse> ListGroups(const Caller& caller,
                                                    const v1::ListGroupsRequest& request);
  absl::StatusOr<v1::Token> CreateToken(const Caller& caller,
                                        const v1::CreateTokenRequest& request);
  absl::StatusOr<v1::ListTokensResponse> ListTokens(const Caller& caller,
                                                    const v1::ListTokensRequest& request);
  absl::StatusOr<v1::Token> EditToken(const Caller& caller, const v1::EditTokenRequest& request);
  absl::StatusOr<v1::Done> RevokeToken(const Caller& caller, const v1::RevokeTokenRequest& request);
  absl::StatusOr<v1::Done> RevokeAgent(const Caller& caller, const v1::RevokeAgentRequest& request);
  absl::StatusOr<v1::Done> SetSecret(const Caller& caller, const v1::SetSecretRequest& request);
  absl::StatusOr<v1::ListSecretsResponse> ListSecrets(const Caller& caller,
                                                      const v1::ListSecretsRequest& request);

 private:
  absl::Status EndSessions(const Caller& caller, const std::string& user);
  absl::Status RenameUser(const std::string& from, const std::string& to,
                          auth::DirectoryTransaction& transaction);
  absl::StatusOr<v1::Token> FindVisibleToken(const Caller& caller, const std::string& id);
  absl::Status PauseCronsOf(const std::string& user);

  const Reloadable<config::MasterConfig>& config_;
  const Reloadable<auth::Certificates>& certificates_;
  store::Database& database_;
  auth::Directory& directory_;
  auth::Authenticator& authenticator_;
  const auth::Vault& vault_;
  engine::Engine& engine_;
  AgentService& agent_service_;
};

}  // namespace drover::service
