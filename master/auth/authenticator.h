#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <mutex>
#include <string>

#include "master/store/tokens.h"

namespace drover::auth {

// Who makes a call.
struct Caller {
  std::string name;
};

enum class Kind { kUser, kAgent };

// Thread-safe. A token that has been seen once goes on working while the database is down.
class Authenticator {
 public:
  explicit Authenticator(store::Database& database) : database_(database) {}

  // Makes and stores a token. Only its digest is kept, so this is the one chance to see it.
  absl::StatusOr<std::string> CreateToken(Kind kind, const std::string& name);

  // Checks an `authorization` header: "Bearer TOKEN", or Basic with a token as the password.
  absl::StatusOr<Caller> Check(absl::string_view header, Kind kind);

 private:
  absl::StatusOr<store::TokenHolder> HolderOf(absl::string_view token);

  store::Database& database_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, store::TokenHolder> by_digest_;
};

}  // namespace drover::auth
