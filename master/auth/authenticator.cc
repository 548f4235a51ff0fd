#include "master/auth/authenticator.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/net/pki.h"
#include "master/store/history.h"

namespace drover::auth {
namespace {

struct Secret {
  // Set only for Basic authentication.
  std::optional<std::string> user;
  std::string text;
};

absl::StatusOr<Secret> ParseAuthorization(absl::string_view header) {
  if (absl::ConsumePrefix(&header, "Bearer ")) return Secret{std::nullopt, std::string(header)};
  if (std::string decoded;
      absl::ConsumePrefix(&header, "Basic ") && absl::Base64Unescape(header, &decoded)) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(decoded, absl::MaxSplits(':', 1));
    return Secret{parts.first, parts.second};
  }
  return absl::UnauthenticatedError("this call needs a token: \"authorization: Bearer TOKEN\"");
}

absl::Status WrongTokenKindError(const v1::Token& token) {
  return absl::PermissionDeniedError("this call is not for " + token.kind() + " tokens");
}

// A task that acts as its owner gets no more than an ordinary user's rights to work.
std::shared_ptr<const Rights> RightsThroughTask(Rights rights) {
  rights.own_only = rights.own_only || rights.admin();
  rights.everywhere &= config::kEditorRights | config::kCreateWorkspaces;
  for (auto& entry : rights.by_workspace) entry.second &= config::kEditorRights;
  return std::make_shared<const Rights>(std::move(rights));
}

}  // namespace

absl::StatusOr<Caller> Authenticator::CheckUser(const Credentials& credentials) {
  ASSIGN_OR_RETURN(Caller caller, Identify(credentials));
  caller.address = credentials.address;
  if (caller.job) return caller;
  caller.rights = directory_.RightsOf(caller.name);
  // The user may have been created by another process, through the master's command line.
  if (!caller.rights && directory_.Refresh().ok()) caller.rights = directory_.RightsOf(caller.name);
  if (!caller.rights) return absl::UnauthenticatedError("the user " + caller.name + " is disabled");
  if (caller.through_job) caller.rights = RightsThroughTask(*caller.rights);
  return caller;
}

bool Authenticator::IsCached(const Credentials& credentials) {
  const absl::StatusOr<Secret> secret = ParseAuthorization(credentials.authorization);
  if (!secret.ok()) return true;
  const std::shared_ptr<const v1::Token> token = tokens_.FindCached(secret->text);
  return token != nullptr && directory_.RightsOf(token->name()) != nullptr;
}

absl::StatusOr<Caller> Authenticator::Identify(const Credentials& credentials) {
  ASSIGN_OR_RETURN(const Secret secret, ParseAuthorization(credentials.authorization));
  if (secret.text.starts_with("drover_task_") || secret.text.starts_with(kOwnerTokenPrefix))
    return IdentifyTask(secret.text);
  if (secret.text.starts_with(EndpointToken::kPrefix))
    return IdentifyByEndpointToken(secret.text, credentials.task_port);
  if (!secret.text.starts_with("drover_")) {
    if (!secret.user) return IdentifyExternal(secret.text);
    RETURN_IF_ERROR(CheckPassword(*secret.user, Prehash(secret.text), credentials.address));
    return Caller{*secret.user};
  }
  ASSIGN_OR_RETURN(const auto token, tokens_.Find(secret.text));
  if (secret.user.value_or(token->name()) != token->name())
    return absl::UnauthenticatedError("the token is not valid");
  if (token->kind() != "user" && token->kind() != "session") return WrongTokenKindError(*token);
  return Caller{.name = token->name(),
                .rights = nullptr,
                .token_id = token->id(),
                .login_time = token->kind() == "session" ? FromProto(token->create_time())
                                                         : absl::InfinitePast()};
}

absl::StatusOr<Caller> Authenticator::IdentifyTask(const std::string& token) {
  static const RE2 kAttempt(R"(_(\d+)_)");
  const bool as_owner = token.starts_with(kOwnerTokenPrefix);
  int64_t attempt = 0;
  if (!RE2::PartialMatch(token, kAttempt, &attempt) ||
      !SecretsAreEqual(token,
                       (as_owner ? OwnerToken : TaskToken)(signing_key_, AttemptId{attempt})))
    return absl::UnauthenticatedError("the token is not valid");
  ASSIGN_OR_RETURN(const std::optional<JobId> job,
                   store::JobOfLiveAttempt(database_, AttemptId{attempt}));
  if (!job) return absl::UnauthenticatedError("the token's task has ended");
  if (!as_owner)
    return Caller{.name = Reference(*job).ToString(), .job = job, .attempt = AttemptId{attempt}};
  ASSIGN_OR_RETURN(auto found, store::ReadOwnership(database_, {*job}));
  return Caller{.name = found[*job].owner, .through_job = job};
}

std::string Authenticator::IssueEndpointToken(const std::string& user, const TaskPort& task_port) {
  return EndpointToken{user, absl::Now() + EndpointToken::kLifetime}.Sign(
      signing_key_, task_port, directory_.Get("user/" + user).password_hash());
}

absl::StatusOr<Caller> Authenticator::IdentifyByEndpointToken(
    const std::string& token, const std::optional<TaskPort>& task_port) {
  const std::optional<EndpointToken> parsed = EndpointToken::Parse(token);
  if (!parsed || !task_port || parsed->expiry < absl::Now() ||
      !SecretsAreEqual(token, parsed->Sign(signing_key_, *task_port,
                                           directory_.Get("user/" + parsed->user).password_hash())))
    return absl::UnauthenticatedError("the link is too old, or for something else");
  return Caller{parsed->user};
}

absl::StatusOr<Caller> Authenticator::IdentifyExternal(const std::string& token) {
  ASSIGN_OR_RETURN(const RemoteUser remote, external_.Check(token));
  const v1::User known = directory_.Get("user/" + remote.name).user();
  if (!known.remote() || known.admin() != remote.admin) {
    RETURN_IF_ERROR(
        Provision(directory_, remote, /*may_create=*/true, store::NewAudit("ProvisionUser")));
  }
  return Caller{remote.name};
}

absl::Status Authenticator::CheckPassword(const std::string& user, const std::string& password,
                                          const std::string& address) {
  RETURN_IF_ERROR(directory_.Refresh());
  const v1::DirectoryEntry entry = directory_.Get("user/" + user);
  RETURN_IF_ERROR(passwords_.Check(user, address, password, entry.password_hash(), SteadyNow()));
  return entry.user().disabled()
             ? absl::PermissionDeniedError("this user is not active; an admin can enable them")
             : absl::OkStatus();
}

absl::Status Authenticator::CheckAgent(const Credentials& credentials,
                                       const v1::AgentInfo* claimed) {
  if (credentials.certificate.empty()) {
    if (config_->tls.require_agent_certificates)
      return absl::UnauthenticatedError(
          "agents need a certificate here; run the command from: drover agent invite");
    ASSIGN_OR_RETURN(const Secret secret, ParseAuthorization(credentials.authorization));
    ASSIGN_OR_RETURN(const auto token, tokens_.Find(secret.text));
    if (token->kind() != "agent") return WrongTokenKindError(*token);
    if (claimed != nullptr && (Instances::IsName(claimed->name()) ||
                               directory_.Get("agent/" + claimed->name()).has_agent()))
      return absl::PermissionDeniedError("the name " + Quote(claimed->name()) +
                                         " is revoked, or needs its certificate");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const pki::Certificate presented, pki::Parse(credentials.certificate));
  v1::AgentKey known = directory_.Get("agent/" + presented.name).agent();
  if (Instances::IsName(presented.name)) {
    ASSIGN_OR_RETURN(*known.mutable_pool(), instances_.Admit(presented.name, presented.key_digest));
  }
  if (known.revoked() ||
      (!known.key_digest().empty() && known.key_digest() != presented.key_digest))
    return absl::UnauthenticatedError("the certificate of " + Quote(presented.name) +
                                      " has been revoked");
  if (claimed != nullptr && claimed->name() != presented.name)
    return absl::PermissionDeniedError("the certificate is for " + Quote(presented.name) +
                                       ", and not for " + Quote(claimed->name()));
  if (claimed != nullptr && !known.pool().empty() && claimed->pool() != known.pool())
    return absl::PermissionDeniedError("this agent was invited to the pool " + known.pool() +
                                       " only");
  return absl::OkStatus();
}

absl::StatusOr<v1::Token> Authenticator::CheckJoinToken(const Credentials& credentials) {
  ASSIGN_OR_RETURN(const Secret secret, ParseAuthorization(credentials.authorization));
  ASSIGN_OR_RETURN(const auto token, tokens_.Find(secret.text));
  if (token->kind() != "join") return WrongTokenKindError(*token);
  return *token;
}

std::string Authenticator::IssueCode(const std::string& user) {
  std::string code = RandomHex(16);
  const std::lock_guard lock(mutex_);
  std::erase_if(codes_, [&](const auto& entry) { return entry.second.first == user; });
  codes_[Sha256(code)] = {user, SteadyNow() + absl::Minutes(5)};
  return code;
}

absl::StatusOr<std::string> Authenticator::RedeemCode(const std::string& code) {
  const std::lock_guard lock(mutex_);
  const auto found = codes_.extract(Sha256(code));
  if (!found || found.mapped().second < SteadyNow())
    return absl::UnauthenticatedError("the code is wrong, used or too old");
  return found.mapped().first;
}

}  // namespace drover::auth
