#pragma once

#include "master/store/database.h"

namespace drover::store {

// Fills newly added columns with values that SQL cannot extract: those in protobuf records and in
// clients' JSON. It runs after the last migration and in the same transaction, so it is written
// against the newest schema. `old_version` is the schema's version before the upgrade.
absl::Status Backfill(Database& transaction, int64_t old_version);

}  // namespace drover::store
