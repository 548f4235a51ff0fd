#pragma once

#include <absl/time/time.h>

#include <string>

#include "drover/v1/access.pb.h"
#include "master/store/database.h"

namespace drover::store {

// Infinite for one that does not expire.
absl::Time ExpiryOf(const v1::Token& token);

// It also deletes the holder's expired ones.
absl::Status WriteToken(Database& database, const std::string& digest, const v1::Token& token);
// The one with this digest, if there is one.
absl::StatusOr<std::vector<v1::Token>> ReadToken(Database& database, const std::string& digest);
// Those that are valid, of one holder or, with an empty name, of all. The oldest comes first.
absl::StatusOr<std::vector<v1::Token>> ListTokens(Database& database, const std::string& name);
absl::Status DeleteTokens(Database& database, const std::vector<std::string>& ids);

}  // namespace drover::store
