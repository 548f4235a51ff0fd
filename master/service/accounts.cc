// Users, groups and tokens.

#include "common/limits.h"
#include "common/text.h"
#include "common/time.h"
#include "master/auth/invitation.h"
#include "master/service/service.h"

namespace drover::service {
namespace {

constexpr absl::Duration kSessionLifetime = absl::Hours(24 * 7);

template <typename Holder>
Holder AsSeenBy(const auth::Caller& caller, Holder holder) {
  auto& roles = *holder.mutable_roles();
  roles.erase(std::remove_if(roles.begin(), roles.end(),
                             [&](const v1::Assignment& each) {
                               return !each.workspace().empty() &&
                                      !caller.rights->May(config::kView, each.workspace());
                             }),
              roles.end());
  return holder;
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

absl::Status CheckDescription(const std::string& text) {
  return text.size() <= limits::kNameBytes
             ? absl::OkStatus()
             : Invalid("a name or a description has ", limits::kNameBytes, " bytes at most");
}

absl::StatusOr<v1::Token> Service::Login(const Caller& caller, const v1::LoginRequest& request) {
  v1::Token token;
  token.set_kind("session");
  token.set_name(request.user());
  if (request.code().empty()) {
    RETURN_IF_ERROR(parts_.authenticator.CheckPassword(
        request.user(),
        request.prehashed() ? request.password() : auth::Prehash(request.password()),
        caller.address));
  } else if (request.for_code()) {
    return Invalid("for_code: needs a password");
  } else {
    ASSIGN_OR_RETURN(*token.mutable_name(), parts_.authenticator.RedeemCode(request.code()));
  }
  if (request.for_code()) {
    token.set_secret(parts_.authenticator.IssueCode(token.name()));
    return token;
  }
  token.set_description("from " + caller.address);
  return parts_.authenticator.tokens().Create(token, kSessionLifetime);
}

absl::StatusOr<v1::Done> Service::Logout(const Caller& caller,
                                         const v1::LogoutRequest& /*request*/) {
  RETURN_IF_ERROR(parts_.authenticator.tokens().Revoke({caller.token_id}));
  return v1::Done();
}

absl::StatusOr<v1::User> Service::SetUser(const Caller& caller, const v1::SetUserRequest& request) {
  const bool self = request.name() == caller.name;
  RETURN_IF_ERROR(CheckDescription(request.display_name()));
  if (self && (request.disabled() || (request.has_admin() && !request.admin())))
    return absl::FailedPreconditionError(
        "nobody may lock themselves out; have another admin do it");
  std::string hash;
  if (request.has_password()) {
    if (self &&
        (!request.old_password().empty() || absl::Now() > caller.login_time + absl::Minutes(10))) {
      if (request.old_password().empty())
        return absl::PermissionDeniedError("give the old password, or log in again first");
      const absl::Status known = parts_.authenticator.CheckPassword(
          caller.name, auth::Prehash(request.old_password()), caller.address);
      RETURN_IF_ERROR(absl::IsUnauthenticated(known)
                          ? absl::PermissionDeniedError("the old password is wrong")
                          : known);
    }
    ASSIGN_OR_RETURN(
        hash, (request.prehashed() ? auth::HashPrehashed : auth::HashPassword)(request.password()));
  }
  RETURN_IF_ERROR(parts_.directory.Change([&](auth::Draft& draft) -> absl::Status {
    if (request.create() && draft.roster().Find("user/" + request.name()) != nullptr)
      return absl::AlreadyExistsError("there is a user " + request.name() + " already");
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, request.create()
                                                     ? draft.Put("user", request.name())
                                                     : draft.Edit("user", request.name()));
    return ChangeUser(request, hash, *entry);
  }));
  if (request.has_password() || request.disabled())
    RETURN_IF_ERROR(EndSessions(caller, request.name()));
  if (request.disabled()) RETURN_IF_ERROR(PauseCronsOf(request.name()));
  return parts_.directory.Get("user/" + request.name()).user();
}

absl::Status Service::EndSessions(const Caller& caller, const std::string& user) {
  ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens, store::ListTokens(parts_.database, user));
  std::vector<std::string> ids;
  for (const v1::Token& token : tokens) {
    if (token.kind() == "session" && token.id() != caller.token_id) ids.push_back(token.id());
  }
  return parts_.authenticator.tokens().Revoke(ids);
}

absl::Status Service::PauseCronsOf(const std::string& user) {
  return parts_.engine
      .Call<bool>([user](core::Core& core) {
        for (const char* kind : {"cron", "cronjob"}) {
          for (const v1::Object& cron : core.Objects(kind, "", limits::kObjects)) {
            if (cron.owner() == user) core.PauseCron(cron.key(), true).IgnoreError();
          }
        }
        return true;
      })
      .status();
}

absl::StatusOr<v1::Group> Service::SetGroup(const Caller& /*caller*/,
                                            const v1::SetGroupRequest& request) {
  RETURN_IF_ERROR(parts_.directory.Change([&](auth::Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, draft.Put("group", request.name()));
    for (const bool member : {true, false}) {
      for (const std::string& user : member ? request.add() : request.remove()) {
        if (draft.roster().Find("user/" + user) == nullptr)
          return absl::NotFoundError("there is no user " + Quote(user));
        auth::SetMember(*entry->mutable_group(), user, member);
      }
    }
    return absl::OkStatus();
  }));
  return parts_.directory.Get("group/" + request.name()).group();
}

absl::StatusOr<v1::Done> Service::DeleteGroup(const Caller& /*caller*/,
                                              const v1::DeleteGroupRequest& request) {
  RETURN_IF_ERROR(parts_.directory.Change([&](auth::Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, draft.Edit("group", request.name()));
    entry->set_deleted(true);
    return absl::OkStatus();
  }));
  return v1::Done();
}

absl::StatusOr<v1::ListUsersResponse> Service::ListUsers(const Caller& caller,
                                                         const v1::ListUsersRequest& /*request*/) {
  return parts_.directory.Read([&](const auth::Roster& roster) {
    v1::ListUsersResponse response;
    for (const v1::DirectoryEntry* entry : roster.All("user"))
      *response.add_users() = AsSeenBy(caller, entry->user());
    return response;
  });
}

absl::StatusOr<v1::ListGroupsResponse> Service::ListGroups(
    const Caller& caller, const v1::ListGroupsRequest& /*request*/) {
  return parts_.directory.Read([&](const auth::Roster& roster) {
    v1::ListGroupsResponse response;
    for (const v1::DirectoryEntry* entry : roster.All("group"))
      *response.add_groups() = AsSeenBy(caller, entry->group());
    return response;
  });
}

absl::StatusOr<v1::Token> Service::CreateToken(const Caller& caller,
                                               const v1::CreateTokenRequest& request) {
  const auto config = parts_.config.Get();
  const auto days = [&](const char* key) {
    return absl::Hours(24) * config->At("/security/token")[key].get<int>();
  };
  const absl::Duration lifetime = request.has_lifetime() ? FromProto(request.lifetime())
                                  : request.join()       ? auth::kInvitationLifetime
                                                         : days("default_lifespan_days");
  if (lifetime <= absl::ZeroDuration() || lifetime > days("max_lifespan_days"))
    return Invalid("lifetime: must be above 0, and within security.token.max_lifespan_days");
  RETURN_IF_ERROR(CheckDescription(request.description()));
  v1::Token token;
  token.set_name(request.user().empty() ? caller.name : request.user());
  token.set_description(request.description());
  token.set_pool(request.pool());
  if (!parts_.directory.RightsOf(token.name()))
    return absl::NotFoundError("there is no active user " + Quote(token.name()));
  if (request.join())
    return auth::Invite(*config, *parts_.certificates.Get(), parts_.authenticator.tokens(), token,
                        lifetime);
  if (!request.pool().empty()) return Invalid("pool: only for a join token");
  token.set_kind("user");
  return parts_.authenticator.tokens().Create(token, lifetime);
}

absl::StatusOr<v1::ListTokensResponse> Service::ListTokens(
    const Caller& caller, const v1::ListTokensRequest& /*request*/) {
  ASSIGN_OR_RETURN(const std::vector<v1::Token> tokens,
                   store::ListTokens(parts_.database, caller.rights->admin() ? "" : caller.name));
  v1::ListTokensResponse response;
  for (const v1::Token& token : tokens) {
    if (caller.rights->admin() || token.kind() == "user" || token.kind() == "session")
      *response.add_tokens() = token;
  }
  return response;
}

absl::StatusOr<v1::Done> Service::RevokeToken(const Caller& caller,
                                              const v1::RevokeTokenRequest& request) {
  ASSIGN_OR_RETURN(const v1::ListTokensResponse own, ListTokens(caller, {}));
  if (std::none_of(own.tokens().begin(), own.tokens().end(),
                   [&](const v1::Token& each) { return each.id() == request.id(); }))
    return absl::NotFoundError("there is no token " + Quote(request.id()));
  RETURN_IF_ERROR(parts_.authenticator.tokens().Revoke({request.id()}));
  agents_.DismissRevoked();
  return v1::Done();
}

absl::StatusOr<v1::Done> Service::RevokeAgent(const Caller& /*caller*/,
                                              const v1::RevokeAgentRequest& request) {
  RETURN_IF_ERROR(parts_.directory.Change([&](auth::Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(v1::DirectoryEntry * entry, draft.Put("agent", request.name()));
    entry->mutable_agent()->set_revoked(true);
    return absl::OkStatus();
  }));
  agents_.DismissRevoked();
  return v1::Done();
}

}  // namespace drover::service
