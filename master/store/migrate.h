#pragma once

#include "master/store/database.h"

namespace drover::store {

// Applies the migrations that the database lacks, all in one transaction under a lock. A database
// that is newer than this program is FAILED_PRECONDITION. Without `may_upgrade`, so is one that is
// older but not empty, since a master of that older version may be using it.
absl::Status Migrate(Connection& connection, bool may_upgrade);

}  // namespace drover::store
