#pragma once

#include "master/store/database.h"

namespace drover::store {

// Applies the migrations that the database lacks, all in one transaction under a lock. A database
// that is newer than this program is FAILED_PRECONDITION. Without `may_upgrade`, so is one that is
// older but not empty, since a master of that older version may be using it.
// A file in `folder`, if one is given, is used instead of the built-in migration of its number.
absl::Status Migrate(Connection& connection, const std::string& folder, bool may_upgrade);

}  // namespace drover::store
