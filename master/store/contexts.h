#pragma once

#include <string>

#include "common/archive.h"
#include "master/store/database.h"

// Context archives, stored once each under their SHA-256.
namespace drover::store {

// Returns the digest.
absl::StatusOr<std::string> WriteContext(Database& database, absl::string_view archive);

// The number of chunks, or NOT_FOUND.
absl::StatusOr<int64_t> FindContext(Database& database, const std::string& digest);

absl::Status ReadContext(Database& database, const std::string& digest, const ByteSink& sink);

}  // namespace drover::store
