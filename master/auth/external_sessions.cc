#include "master/auth/external_sessions.h"

#include "common/net/http_client.h"
#include "master/auth/jwt.h"

namespace drover::auth {
namespace {

constexpr char kSessionSettings[] = "/__internal/external_sessions";

const Json& MemberOf(const Json& object, const std::string& key) {
  static const Json kNone;
  return object.contains(key) ? object[key] : kNone;
}

// Returns the time before which this user's tokens are invalid.
absl::Time InvalidationTime(const Json& invalidations, const std::string& user) {
  const Json& user_times = MemberOf(MemberOf(invalidations, "invalidationTimes"), user);
  absl::Time latest = absl::InfinitePast();
  for (const Json& text :
       user_times.is_null() ? MemberOf(invalidations, "defaultTime") : user_times) {
    if (absl::Time time;
        text.is_string() &&
        absl::ParseTime(absl::RFC3339_full, text.get<std::string>(), &time, nullptr))
      latest = std::max(latest, time);
  }
  return latest;
}

}  // namespace

absl::StatusOr<RemoteUser> ExternalSessions::Check(absl::string_view token) const {
  const Json settings = config_->At(kSessionSettings);
  const absl::StatusOr<Json> key = ToJsonWebKey(StringMember(settings, "jwt_key"));
  if (!key.ok()) return absl::UnauthenticatedError("the token is not valid");
  ASSIGN_OR_RETURN(const Json claims, VerifyJwt(token, Json::array({*key})));
  const Json& issued = MemberOf(claims, "iat");
  if (absl::FromUnixSeconds(issued.is_number() ? issued.get<int64_t>() : 0) <
      InvalidationTime(*invalidations_.Get(), StringMember(claims, "UserID")))
    return absl::UnauthenticatedError("the token has been invalidated");
  const Json& roles = MemberOf(MemberOf(claims, "OrgRoles"), StringMember(settings, "org_id"));
  std::string role =
      StringMember(MemberOf(roles, "ClusterRoles"), StringMember(settings, "cluster_id"));
  if (role.empty()) role = StringMember(roles, "DefaultClusterRole");
  if (role != "admin" && role != "user")
    return absl::PermissionDeniedError("the token gives no role in this cluster");
  return RemoteUser{StringMember(claims, "Email"), StringMember(claims, "Name"), role == "admin"};
}

absl::Status ExternalSessions::Poll() {
  const auto config = config_.Get();
  const std::string url = StringMember(config->At(kSessionSettings), "invalidation_uri");
  if (url.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string body,
                   FetchBody({.url = url,
                              .trust = {.client_cert_file = config->tls.certificate,
                                        .client_key_file = config->tls.key}}));
  Json answer = Json::parse(body, nullptr, false);
  if (!answer.is_object()) return Invalid("invalidation_uri gave no JSON object");
  invalidations_.Set(std::move(answer));
  return absl::OkStatus();
}

}  // namespace drover::auth
