#pragma once

#include <absl/container/flat_hash_map.h>

#include <mutex>

#include "common/base/ids.h"
#include "master/store/audit.h"
#include "master/store/tokens.h"

namespace drover::auth {

// Thread-safe. A token that has been seen once is checked without the database.
class Tokens {
 public:
  explicit Tokens(store::Database& database) : database_(database) {}

  // Only its digest is kept, so this is the one chance to see its secret.
  absl::StatusOr<v1::Token> Create(v1::Token token, absl::Duration lifetime,
                                   const store::AuditHandle& audit = nullptr);
  // UNAUTHENTICATED unless it is valid.
  absl::StatusOr<std::shared_ptr<const v1::Token>> Find(absl::string_view secret);
  // Null unless Find has seen it. It may have expired.
  std::shared_ptr<const v1::Token> FindCached(absl::string_view secret);
  absl::Status Revoke(const std::vector<std::string>& ids,
                      const store::AuditHandle& audit = nullptr);

 private:
  store::Database& database_;
  std::mutex mutex_;
  int64_t revocations_ = 0;
  absl::flat_hash_map<std::string, std::shared_ptr<const v1::Token>> by_digest_;
};

// A task's token is signed, and not stored.
std::string TaskToken(const std::string& signing_key, AttemptId attempt);
// So is that of the agent in a pod.
inline constexpr char kPodTokenPrefix[] = "drover_pod_";
std::string PodToken(const std::string& signing_key, const std::string& pod);

}  // namespace drover::auth
