#include "master/service/identity_service.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "master/auth/invitation.h"
#include "master/formats/specs/job_spec.h"
#include "master/service/requests.h"
#include "master/store/renaming.h"

namespace drover::service {
namespace {

constexpr absl::Duration kSessionLifetime = absl::Hours(24 * 7);

// Returns a user or a group without its roles in workspaces that the caller cannot see.
template <typename Holder>
Holder WithVisibleRoles(const auth::Caller& caller, Holder holder) {
  auto& roles = *holder.mutable_roles();
  roles.erase(std::remove_if(roles.begin(), roles.end(),
                             [&](const v1::Assignment& assignment) {
                               return !assignment.workspace().empty() &&
                                      !caller.rights->May(config::kView, assignment.workspace());
                             }),
              roles.end());
  return holder;
}

// A display name that is another user's name would let its owner pass for them.
absl::Status CheckDisplayName(const auth::DirectoryView& view, const v1::SetUserRequest& request) {
  for (const v1::DirectoryEntry* entry : view.All("user")) {
    const std::string& name = entry->user().name();
    if (name != request.name() && absl::EqualsIgnoreCase(name, request.display_name()))
      return Invalid("display_name: is the name of another user");
  }
  return absl::OkStatus();
}

absl::Status ChangeUser(const v1::SetUserRequest& request, const std::string& hash,
                        v1::DirectoryEntry& entry) {
  v1::User& user = *entry.mutable_user();
  if (request.has_display_name()) user.set_display_name(request.display_name());
  if (request.has_admin()) user.set_admin(request.admin());
  if (request.has_disabled()) user.set_disabled(request.disabled());
  if (request.has_remote()) user.set_remote(request.remote());
  if (request.has_unix_user()) *user.mutable_unix_user() = request.unix_user();
  if (request.unlink()) user.clear_unix_user();
  if (user.remote() && !hash.empty()) return Invalid("a remote user has no password");
  if (user.remote() || !hash.empty()) entry.set_password_hash(hash);
  return absl::OkStatus();
}

}  // namespace

IdentityService::IdentityService(Router& router, const Reloadable<config::MasterConfig>& config,
                                 const Reloadable<auth::Certificates>& certificates,
                                 store::Database& database, auth::Directory& directory,
                                 auth::Authenticator& authenticator, const auth::Vault& vault,
                                 engine::Engine& engine, AgentService& agent_service)
    : config_(config),
      certificates_(certificates),
      database_(database),
      directory_(directory),
      authenticator_(authenticator),
      vault_(vault),
      engine_(engine),
      agent_service_(agent_service) {
  router.Add(*this, &IdentityService::Login);
  router.Add(*this, &IdentityService::Logout);
  router.Add(*this, &IdentityService::SetUser);
  router.Add(*this, &IdentityService::SetGroup);
  router.Add(*this, &IdentityService::DeleteGroup);
  router.Add(*this, &IdentityService::ListUsers);
  router.Add(*this, &IdentityService::ListGroups);
  router.Add(*this, &IdentityService::CreateToken);
  router.Add(*this, &IdentityService::ListTokens);
  router.Add(*this, &IdentityService::EditToken);
  router.Add(*this, &IdentityService::RevokeToken);
  router.Add(*this, &IdentityService::RevokeAgent);
  router.Add(*this, &IdentityService::SetSecret);
  router.Add(*this, &IdentityService::ListSecrets);
}

absl::StatusOr<v1::Token> IdentityService::Login(const Caller& caller,
                                                 const v1::LoginRequest& request) {
  v1::Token token;
  token.set_kind("session");
  token.set_name(request.user());
  if (request.code().empty()) {
    RETURN_IF_ERROR(authenticator_.CheckPassword(
        request.user(),
        request.prehashed() ? request.password() : auth::Prehash(request.password()),
        caller.address));
  } else if (request.for_code()) {
    return Invalid("for_code: needs a password");
  } else {
    ASSIGN_OR_RETURN(*token.mutable_name(), authenticator_.RedeemCode(request.code()));
  }
  if (request.for_code()) {
    token.set_secret(authenticator_.IssueCode(token.name()));
    return token;
  }
  token.set_description("from " + caller.address);
  return authenticator_.tokens().Create(token, kSessionLifetime, caller.audit);
}

absl::StatusOr<v1::Done> IdentityService::Logout(const Caller& caller,
                                                 const v1::LogoutRequest& /*request*/) {
  RETURN_IF_ERROR(authenticator_.tokens().Revoke({caller.token_id}, caller.audit));
  return v1::Done();
}

absl::StatusOr<v1::User> IdentityService::SetUser(const Caller& caller,
                                                  const v1::SetUserRequest& request) {
  const bool self = request.name() == caller.name;
  RETURN_IF_ERROR(CheckDescription(request.display_name()));
  RETURN_IF_ERROR(CheckUnixNames(request.unix_user().name(), request.unix_user().group()));
  const bool renames = !request.new_name().empty() && request.new_name() != request.name();
  if (self && (request.disabled() || renames || (request.has_admin() && !request.admin())))
    return absl::FailedPreconditionError(
        "nobody may lock themselves out; have another admin do it");
  std::string hash;
  if (request.has_password()) {
    if (self &&
        (!request.old_password().empty() || absl::Now() > caller.login_time + absl::Minutes(10))) {
      if (request.old_password().empty())
        return absl::PermissionDeniedError("give the old password, or log in again first");
      const absl::Status checked = authenticator_.CheckPassword(
          caller.name, auth::Prehash(request.old_password()), caller.address);
      RETURN_IF_ERROR(absl::IsUnauthenticated(checked)
                          ? absl::PermissionDeniedError("the old password is wrong")
                          : checked);
    }
    ASSIGN_OR_RETURN(
        hash, (request.prehashed() ? auth::HashPrehashed : auth::HashPassword)(request.password()));
  }
  const auto lock = renames ? engine_.LockFinishedWork() : std::unique_lock<std::mutex>();
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        if (request.create() && transaction.view().Find("user/" + request.name()) != nullptr)
          return absl::AlreadyExistsError("there is a user " + request.name() + " already");
        if (!request.display_name().empty())
          RETURN_IF_ERROR(CheckDisplayName(transaction.view(), request));
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry,
                         request.create() ? transaction.Put("user", request.name())
                                          : transaction.Edit("user", request.name()));
        RETURN_IF_ERROR(ChangeUser(request, hash, *entry));
        return renames ? RenameUser(request.name(), request.new_name(), transaction)
                       : absl::OkStatus();
      }));
  if (renames) {
    // The tokens were deleted with that commit. This takes them out of memory too.
    authenticator_.tokens().Forget(request.name());
    return directory_.Get("user/" + request.new_name()).user();
  }
  if (request.has_password() || request.disabled())
    RETURN_IF_ERROR(EndSessions(caller, request.name()));
  if (request.disabled()) RETURN_IF_ERROR(PauseCronsOf(request.name()));
  return directory_.Get("user/" + request.name()).user();
}

// The user's tokens end, since they would be good for whoever gets the old name next.
absl::Status IdentityService::RenameUser(const std::string& from, const std::string& to,
                                         auth::DirectoryTransaction& transaction) {
  transaction.AlsoWrite([from, to](store::Database& database) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens, store::ListTokens(database, from));
    std::vector<std::string> ids;
    for (const v1::Token& token : tokens) {
      if (token.kind() == "session" || token.kind() == "user") ids.push_back(token.id());
    }
    RETURN_IF_ERROR(store::DeleteTokens(database, ids));
    return store::RenameOwner(database, from, to);
  });
  return transaction.Rename("user", from, to);
}

absl::Status IdentityService::EndSessions(const Caller& caller, const std::string& user) {
  ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens, store::ListTokens(database_, user));
  std::vector<std::string> ids;
  for (const v1::Token& token : tokens) {
    if (token.kind() == "session" && token.id() != caller.token_id) ids.push_back(token.id());
  }
  return authenticator_.tokens().Revoke(ids);
}

absl::StatusOr<v1::Group> IdentityService::SetGroup(const Caller& caller,
                                                    const v1::SetGroupRequest& request) {
  const std::string& name = request.new_name().empty() ? request.name() : request.new_name();
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("group", request.name()));
        for (const bool member : {true, false}) {
          for (const std::string& user : member ? request.add() : request.remove()) {
            if (transaction.view().Find("user/" + user) == nullptr)
              return absl::NotFoundError("there is no user " + Quote(user));
            auth::SetMember(*entry->mutable_group(), user, member);
          }
        }
        return name == request.name() ? absl::OkStatus()
                                      : transaction.Rename("group", request.name(), name);
      }));
  return directory_.Get("group/" + name).group();
}

absl::StatusOr<v1::Done> IdentityService::DeleteGroup(const Caller& caller,
                                                      const v1::DeleteGroupRequest& request) {
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Edit("group", request.name()));
        entry->set_deleted(true);
        return absl::OkStatus();
      }));
  return v1::Done();
}

absl::StatusOr<v1::ListUsersResponse> IdentityService::ListUsers(
    const Caller& caller, const v1::ListUsersRequest& /*request*/) {
  return directory_.Read([&](const auth::DirectoryView& view) {
    v1::ListUsersResponse response;
    for (const v1::DirectoryEntry* entry : view.All("user"))
      *response.add_users() = WithVisibleRoles(caller, entry->user());
    return response;
  });
}

absl::StatusOr<v1::ListGroupsResponse> IdentityService::ListGroups(
    const Caller& caller, const v1::ListGroupsRequest& /*request*/) {
  return directory_.Read([&](const auth::DirectoryView& view) {
    v1::ListGroupsResponse response;
    for (const v1::DirectoryEntry* entry : view.All("group"))
      *response.add_groups() = WithVisibleRoles(caller, entry->group());
    return response;
  });
}

absl::StatusOr<v1::Token> IdentityService::CreateToken(const Caller& caller,
                                                       const v1::CreateTokenRequest& request) {
  const auto config = config_.Get();
  const auto days = [&](const char* key) {
    return absl::Hours(24) * config->At("/security/token")[key].get<int>();
  };
  const absl::Duration lifetime = request.has_lifetime() ? FromProto(request.lifetime())
                                  : request.join()       ? auth::kInvitationLifetime
                                                         : days("default_lifespan_days");
  if (lifetime <= absl::ZeroDuration() || lifetime > days("max_lifespan_days"))
    return Invalid(
        "lifetime: must be above 0, and within security.token.max_lifespan_days, which is ",
        config->At("/security/token/max_lifespan_days").get<int>());
  RETURN_IF_ERROR(CheckDescription(request.description()));
  v1::Token token;
  token.set_name(request.user().empty() ? caller.name : request.user());
  token.set_description(request.description());
  token.set_pool(request.pool());
  if (!directory_.RightsOf(token.name()))
    return absl::NotFoundError("there is no active user " + Quote(token.name()));
  if (request.join())
    return auth::Invite(*config, *certificates_.Get(), authenticator_.tokens(), token, lifetime,
                        caller.audit);
  if (!request.pool().empty()) return Invalid("pool: only for a join token");
  token.set_kind("user");
  return authenticator_.tokens().Create(token, lifetime, caller.audit);
}

absl::StatusOr<v1::ListTokensResponse> IdentityService::ListTokens(
    const Caller& caller, const v1::ListTokensRequest& /*request*/) {
  ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens,
                   store::ListTokens(database_, caller.rights->admin() ? "" : caller.name));
  v1::ListTokensResponse response;
  for (const v1::Token& token : tokens) {
    if (caller.rights->admin() || token.kind() == "user" || token.kind() == "session")
      *response.add_tokens() = token;
  }
  return response;
}

absl::StatusOr<v1::Token> IdentityService::FindVisibleToken(const Caller& caller,
                                                            const std::string& id) {
  ASSIGN_OR_RETURN(const v1::ListTokensResponse visible, ListTokens(caller, {}));
  for (const v1::Token& token : visible.tokens()) {
    if (token.id() == id) return token;
  }
  return absl::NotFoundError("there is no token " + Quote(id));
}

absl::StatusOr<v1::Token> IdentityService::EditToken(const Caller& caller,
                                                     const v1::EditTokenRequest& request) {
  RETURN_IF_ERROR(CheckDescription(request.description()));
  ASSIGN_OR_RETURN(v1::Token token, FindVisibleToken(caller, request.id()));
  token.set_description(request.description());
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::UpdateToken(transaction, token);
  }));
  return token;
}

absl::StatusOr<v1::Done> IdentityService::RevokeToken(const Caller& caller,
                                                      const v1::RevokeTokenRequest& request) {
  RETURN_IF_ERROR(FindVisibleToken(caller, request.id()).status());
  RETURN_IF_ERROR(authenticator_.tokens().Revoke({request.id()}, caller.audit));
  agent_service_.DisconnectRevoked();
  return v1::Done();
}

absl::StatusOr<v1::Done> IdentityService::RevokeAgent(const Caller& caller,
                                                      const v1::RevokeAgentRequest& request) {
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Put("agent", request.name()));
        entry->mutable_agent()->set_revoked(true);
        return absl::OkStatus();
      }));
  agent_service_.DisconnectRevoked();
  return v1::Done();
}

absl::StatusOr<v1::Done> IdentityService::SetSecret(const Caller& caller,
                                                    const v1::SetSecretRequest& request) {
  RETURN_IF_ERROR(formats::CheckSecretName(request.name()));
  v1::Value value;
  if (!request.remove()) {
    if (request.value().empty() || request.value().size() > limits::kSecretBytes ||
        !IsText(request.value()))
      return Invalid("value: must be text of 1 byte to ", FormatBytes(limits::kSecretBytes));
    value.set_data(request.value());
    value.set_protection(v1::PROTECTION_SECRET);
    RETURN_IF_ERROR(vault_.Seal(value));
  }
  RETURN_IF_ERROR(
      directory_.Change(caller.audit, [&](auth::DirectoryTransaction& transaction) -> absl::Status {
        ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, transaction.Edit("user", caller.name));
        auto& secrets = *entry->mutable_secrets();
        if (request.remove())
          return secrets.erase(request.name()) > 0
                     ? absl::OkStatus()
                     : absl::NotFoundError("you have no secret " + request.name());
        secrets[request.name()] = value;
        return secrets.size() <= limits::kSecretsPerUser
                   ? absl::OkStatus()
                   : Invalid("a user may have up to ", limits::kSecretsPerUser, " secrets");
      }));
  return v1::Done();
}

absl::StatusOr<v1::ListSecretsResponse> IdentityService::ListSecrets(
    const Caller& caller, const v1::ListSecretsRequest& /*request*/) {
  v1::ListSecretsResponse response;
  const v1::DirectoryEntry entry = directory_.Get("user/" + caller.name);
  for (const auto& secret : entry.secrets()) response.add_names(secret.first);
  std::sort(response.mutable_names()->begin(), response.mutable_names()->end());
  return response;
}

absl::Status IdentityService::PauseCronsOf(const std::string& user) {
  const auto pause = [user](core::Core& core) {
    core.PauseCronsOf(user);
    return true;
  };
  return engine_.Call<bool>(pause).status();
}

}  // namespace drover::service
