#pragma once

#include <optional>
#include <string>

#include "master/store/database.h"

namespace drover::store {

struct TokenHolder {
  // "user" or "agent".
  std::string kind;
  std::string name;
};

absl::Status WriteToken(Database& database, const std::string& digest, const TokenHolder& holder);
absl::StatusOr<std::optional<TokenHolder>> ReadToken(Database& database, const std::string& digest);

}  // namespace drover::store
