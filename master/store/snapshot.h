#pragma once

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

// Reads what a core starts from. Only the leader may call this, so nothing changes meanwhile.
absl::StatusOr<core::Snapshot> ReadSnapshot(Connection& connection);

}  // namespace drover::store
