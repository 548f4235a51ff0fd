#pragma once

#include <absl/time/time.h>

#include "master/store/database.h"

// Masters' clocks may differ. Each leader stores how far its clock is ahead of the database's.
namespace drover::store {

// Stores that offset. Call it only once everything that the core has done by this clock is
// committed.
absl::Status WriteClockOffset(Database& database);

// Returns how far this master's clock is ahead of the previous leader's. Returns zero if it is
// behind or only slightly ahead, so that a change of the database's own clock ends no job early.
absl::StatusOr<absl::Duration> MeasureClockJump(Connection& connection);

}  // namespace drover::store
