#include "master/auth/oidc.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/net/http_client.h"
#include "master/auth/jwt.h"

namespace drover::auth {
namespace {

absl::StatusOr<Json> CallProvider(const Json& settings, HttpCall call) {
  call.timeout = absl::Seconds(10);
  call.max_bytes = limits::kMiB;
  const absl::StatusOr<std::string> body = FetchBody(call);
  Json answer = Json::parse(body.value_or(""), nullptr, false);
  if (answer.is_object()) return answer;
  return absl::UnavailableError(
      absl::StrCat(StringMember(settings, "provider"), ": ",
                   body.ok() ? "its answer is not JSON" : body.status().message()));
}

absl::StatusOr<Json> DiscoverProvider(const Json& settings) {
  const std::string issuer = settings["idp_sso_url"];
  ASSIGN_OR_RETURN(Json found,
                   CallProvider(settings, {.url = issuer + "/.well-known/openid-configuration"}));
  if (absl::StripSuffix(StringMember(found, "issuer"), "/") != issuer)
    return absl::FailedPreconditionError("oidc.idp_sso_url must be the issuer, " +
                                         StringMember(found, "issuer"));
  return found;
}

std::string DeriveFromState(const std::string& signing_key, const char* purpose,
                            const std::string& state) {
  return absl::BytesToHexString(Hmac(signing_key, absl::StrCat("oidc ", purpose, " ", state)));
}

std::string CallbackOf(const Json& settings) {
  return StringMember(settings, "idp_recipient_url") + "/oidc/callback";
}

// "groups" is not a standard scope, and providers without it refuse the whole request.
std::string ScopesFor(const Json& settings, const Json& provider) {
  std::string scopes = "openid profile email";
  const Json supported = provider.value("scopes_supported", Json());
  if (!StringMember(settings, "groups_attribute_name").empty() &&
      !settings["exclude_groups_scope"] &&
      std::find(supported.begin(), supported.end(), "groups") != supported.end())
    scopes += " groups";
  for (const std::string scope : settings.value("extra_scopes", Json::array()))
    scopes += " " + scope;
  return scopes;
}

absl::StatusOr<RemoteUser> ReadClaims(const Json& settings, Json& claims) {
  const std::string name_claim = settings["authentication_claim"];
  RemoteUser user = {StringMember(claims, name_claim)};
  if (user.name.empty())
    return absl::PermissionDeniedError("the provider gave no claim " + name_claim);
  if (name_claim == "email" &&
      (claims["email_verified"] == false || claims["email_verified"] == "false"))
    return absl::PermissionDeniedError("the provider has not verified this address");
  if (const std::string key = StringMember(settings, "display_name_attribute_name"); !key.empty())
    user.display_name = StringMember(claims, key);
  if (const std::string key = StringMember(settings, "groups_attribute_name"); !key.empty()) {
    user.groups.emplace();
    for (const Json& group : claims[key]) {
      if (group.is_string()) user.groups->insert(group.get<std::string>());
    }
  }
  const auto number = [&](const char* setting, uint32_t& value) {
    const Json& claim = claims[StringMember(settings, setting)];
    return absl::SimpleAtoi(claim.is_string() ? claim.get<std::string>() : claim.dump(), &value);
  };
  if (uint32_t uid = 0, gid = 0; number("agent_uid_attribute_name", uid)) {
    user.unix_user.emplace().set_uid(uid);
    user.unix_user->set_gid(number("agent_gid_attribute_name", gid) ? gid : uid);
  }
  return user;
}

}  // namespace

absl::StatusOr<std::string> BeginOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state) {
  ASSIGN_OR_RETURN(const Json provider, DiscoverProvider(settings));
  const std::string endpoint = StringMember(provider, "authorization_endpoint");
  const std::string challenge = FromHex(Sha256(DeriveFromState(signing_key, "verifier", state)));
  return endpoint + (endpoint.find('?') == std::string::npos ? "?" : "&") +
         FormOf({{"response_type", "code"},
                 {"client_id", settings["client_id"]},
                 {"redirect_uri", CallbackOf(settings)},
                 {"scope", ScopesFor(settings, provider)},
                 {"state", state},
                 {"nonce", DeriveFromState(signing_key, "nonce", state)},
                 {"code_challenge", absl::WebSafeBase64Escape(challenge)},
                 {"code_challenge_method", "S256"}});
}

absl::StatusOr<RemoteUser> FinishOidc(const Json& settings, const std::string& signing_key,
                                      const std::string& state, const std::string& code) {
  ASSIGN_OR_RETURN(const Json provider, DiscoverProvider(settings));
  const std::string client = settings["client_id"];
  const std::string secret = StringMember(settings, "client_secret");
  const std::string form =
      FormOf({{"grant_type", "authorization_code"},
              {"code", code},
              {"client_id", client},
              {"redirect_uri", CallbackOf(settings)},
              {"code_verifier", DeriveFromState(signing_key, "verifier", state)}});
  ASSIGN_OR_RETURN(
      const Json tokens,
      CallProvider(settings,
                   {.method = "POST",
                    .url = StringMember(provider, "token_endpoint"),
                    .body = form,
                    .login = secret.empty() ? "" : UrlEscape(client) + ":" + UrlEscape(secret)}));
  ASSIGN_OR_RETURN(Json keys, CallProvider(settings, {.url = StringMember(provider, "jwks_uri")}));
  ASSIGN_OR_RETURN(Json claims, VerifyJwt(StringMember(tokens, "id_token"), keys["keys"]));
  if (StringMember(claims, "iss") != StringMember(provider, "issuer") ||
      std::count(claims["aud"].begin(), claims["aud"].end(), client) == 0 ||
      StringMember(claims, "nonce") != DeriveFromState(signing_key, "nonce", state))
    return absl::UnauthenticatedError("the provider's token is not for this login");
  // Many providers keep groups out of the token.
  if (const std::string url = StringMember(provider, "userinfo_endpoint"); !url.empty()) {
    ASSIGN_OR_RETURN(const Json user_info,
                     CallProvider(settings, {.url = url,
                                             .headers = {"Authorization: Bearer " +
                                                         StringMember(tokens, "access_token")}}));
    if (StringMember(user_info, "sub") == StringMember(claims, "sub")) claims.update(user_info);
  }
  return ReadClaims(settings, claims);
}

}  // namespace drover::auth
