#include "common/cloud/credential.h"

#include <absl/strings/numbers.h>

#include "common/base/json.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover {

absl::StatusOr<Credential> CredentialCache::Get() {
  const std::lock_guard lock(mutex_);
  // The steady clock stands still while a machine is suspended, so nothing is kept for long.
  constexpr absl::Duration kMaxCacheTime = absl::Minutes(10);
  if (const absl::Time now = SteadyNow(); now >= renewal_) {
    ASSIGN_OR_RETURN(current_, source_());
    renewal_ = now + std::min(current_.lifetime / 2, kMaxCacheTime);
  }
  return current_;
}

absl::StatusOr<Credential> ReadAccessToken(const absl::StatusOr<std::string>& body) {
  RETURN_IF_ERROR(body.status());
  nlohmann::json answer = ParseJson(*body).value_or(nullptr);
  if (!answer.is_object() || !answer["access_token"].is_string())
    return Invalid("the answer has no access_token");
  // Azure gives the number as a string.
  const nlohmann::json& expires_in = answer["expires_in"];
  int64_t seconds = 0;
  if (!absl::SimpleAtoi(expires_in.is_string() ? expires_in.get<std::string>() : expires_in.dump(),
                        &seconds))
    seconds = 0;
  return Credential{answer["access_token"], absl::Seconds(seconds)};
}

}  // namespace drover
