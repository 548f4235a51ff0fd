#include "master/auth/authenticator.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/digest.h"
#include "common/status.h"

namespace drover::auth {
namespace {

const char* KindName(Kind kind) { return kind == Kind::kUser ? "user" : "agent"; }

}  // namespace

absl::StatusOr<std::string> Authenticator::CreateToken(Kind kind, const std::string& name) {
  static const RE2 kName(R"([\w.@-]{1,128})");
  if (!RE2::FullMatch(name, kName)) return Invalid("a name has up to 128 letters, digits and _.@-");
  const std::string token = absl::StrCat("drover_", KindName(kind), "_", RandomHex(24));
  RETURN_IF_ERROR(store::WriteToken(database_, Sha256(token), {KindName(kind), name}));
  return token;
}

absl::StatusOr<Caller> Authenticator::Check(absl::string_view header, Kind kind) {
  std::optional<std::string> user;
  std::string token;
  if (absl::ConsumePrefix(&header, "Bearer ")) {
    token = std::string(header);
  } else if (std::string decoded;
             absl::ConsumePrefix(&header, "Basic ") && absl::Base64Unescape(header, &decoded)) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(decoded, absl::MaxSplits(':', 1));
    std::tie(user, token) = parts;
  }
  if (token.empty()) {
    return absl::UnauthenticatedError("this call needs a token: \"authorization: Bearer TOKEN\"");
  }
  ASSIGN_OR_RETURN(const store::TokenHolder holder, HolderOf(token));
  if (user && *user != holder.name) return absl::UnauthenticatedError("the token is not valid");
  if (holder.kind != KindName(kind)) {
    return absl::PermissionDeniedError(
        absl::StrCat("this call is not for ", holder.kind, " tokens"));
  }
  return Caller{holder.name};
}

absl::StatusOr<store::TokenHolder> Authenticator::HolderOf(absl::string_view token) {
  const std::string digest = Sha256(token);
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = by_digest_.find(digest); known != by_digest_.end()) return known->second;
  }
  ASSIGN_OR_RETURN(const std::optional<store::TokenHolder> holder,
                   store::ReadToken(database_, digest));
  if (!holder) return absl::UnauthenticatedError("the token is not valid");
  const std::lock_guard lock(mutex_);
  return by_digest_[digest] = *holder;
}

}  // namespace drover::auth
