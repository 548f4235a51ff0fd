#pragma once

#include <absl/time/time.h>

#include <string>

#include "drover/v1/access.pb.h"
#include "master/store/database.h"

namespace drover::store {

// Returns an infinite time for a token that does not expire.
absl::Time ExpiryOf(const v1::Token& token);

// Stores a token, and deletes the expired tokens of the same holder.
absl::Status WriteToken(Database& database, const std::string& digest, const v1::Token& token);
// Returns the token with this digest, or an empty list.
absl::StatusOr<std::vector<v1::Token>> ReadToken(Database& database, const std::string& digest);
// Returns the unexpired tokens of the holder `name`, oldest first. An empty `name` means all
// holders.
absl::StatusOr<std::vector<v1::Token>> ListTokens(Database& database, const std::string& name);
// Replaces the record of the token with the same identifier.
absl::Status UpdateToken(Database& database, const v1::Token& token);
absl::Status DeleteTokens(Database& database, const std::vector<std::string>& ids);

}  // namespace drover::store
