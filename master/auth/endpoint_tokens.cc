#include "master/auth/endpoint_tokens.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/digest.h"

namespace drover::auth {

static std::string ShortSignature(const std::string& signing_key, const std::string& claim) {
  return absl::BytesToHexString(Hmac(signing_key, claim).substr(0, 16));
}

std::string TaskPort::ToString() const { return absl::StrCat(job, "-", rank, "-", port); }

std::string EndpointKey(const std::string& signing_key, const TaskPort& task_port) {
  return ShortSignature(signing_key, "place " + task_port.ToString());
}

std::string EndpointPath(const std::string& signing_key, const TaskPort& task_port) {
  return absl::StrCat("/proxy/", task_port.ToString(), "-", EndpointKey(signing_key, task_port),
                      "/");
}

std::string ProxySecret(const std::string& signing_key, int64_t job) {
  return ShortSignature(signing_key, absl::StrCat("proxy ", job));
}

std::optional<EndpointToken> EndpointToken::Parse(const std::string& text) {
  static const RE2 kForm(absl::StrCat(kPrefix, R"((\d+)_((?:[0-9a-f]{2})+)_\w+)"));
  int64_t seconds = 0;
  std::string user;
  if (!RE2::FullMatch(text, kForm, &seconds, &user)) return std::nullopt;
  return EndpointToken{FromHex(user), absl::FromUnixSeconds(seconds)};
}

std::string EndpointToken::Sign(const std::string& signing_key, const TaskPort& task_port,
                                const std::string& password_hash) const {
  const std::string claim =
      absl::StrCat(kPrefix, absl::ToUnixSeconds(expiry), "_", absl::BytesToHexString(user), "_");
  return claim +
         ShortSignature(signing_key, absl::StrCat(claim, task_port.ToString(), " ", password_hash));
}

}  // namespace drover::auth
