#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <mutex>
#include <string>

namespace drover {

// A bearer token or, for AWS, a key.
struct Credential {
  std::string secret;
  absl::Duration lifetime = absl::InfiniteDuration();
  // These two are set only for AWS.
  std::string key_id;
  std::string session_token;
};

// Caches a credential for half of its lifetime, and for ten minutes at most. Thread-safe.
class CredentialCache {
 public:
  using Source = std::function<absl::StatusOr<Credential>()>;
  explicit CredentialCache(Source source) : source_(std::move(source)) {}

  absl::StatusOr<Credential> Get();

 private:
  const Source source_;
  std::mutex mutex_;
  Credential current_;
  absl::Time renewal_ = absl::InfinitePast();
};

// Parses the body of an OAuth token response. An error in `body` is passed on.
absl::StatusOr<Credential> ReadAccessToken(const absl::StatusOr<std::string>& body);

}  // namespace drover
