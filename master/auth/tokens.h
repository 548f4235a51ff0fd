#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "common/base/ids.h"
#include "master/store/audit.h"
#include "master/store/tokens.h"

namespace drover::auth {

// Creates, checks and revokes stored tokens. After its first use, a token is checked without the
// database. Thread-safe.
class Tokens {
 public:
  explicit Tokens(store::Database& database) : database_(database) {}

  // Stores a new token, and returns it with its secret. Only the secret's digest is stored, so the
  // secret cannot be read again.
  absl::StatusOr<v1::Token> Create(v1::Token token, absl::Duration lifetime,
                                   const store::AuditHandle& audit = nullptr);
  // Returns the token with this secret, or UNAUTHENTICATED if it is unknown or has expired.
  absl::StatusOr<std::shared_ptr<const v1::Token>> Find(absl::string_view secret);
  // Returns the token if Find has cached it, and otherwise null. The token may have expired.
  std::shared_ptr<const v1::Token> FindCached(absl::string_view secret);
  absl::Status Revoke(const std::vector<std::string>& ids,
                      const store::AuditHandle& audit = nullptr);
  // Makes the next use of each of this holder's tokens ask the database.
  void Forget(const std::string& name);

 private:
  store::Database& database_;
  std::mutex mutex_;
  int64_t revocations_ = 0;
  absl::flat_hash_map<std::string, std::shared_ptr<const v1::Token>> by_digest_;
};

// A task's token is signed, and not stored.
std::string TaskToken(const std::string& signing_key, AttemptId attempt);
// So is the one with which a task acts as its job's owner.
inline constexpr char kOwnerTokenPrefix[] = "drover_owner_";
std::string OwnerToken(const std::string& signing_key, AttemptId attempt);
// The token of the agent in a pod is also signed, and not stored.
inline constexpr char kPodTokenPrefix[] = "drover_pod_";
std::string PodToken(const std::string& signing_key, const std::string& pod);

}  // namespace drover::auth
