#pragma once

#include <functional>

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

struct BatchOutcome {
  // True if nothing was written, because the epoch has changed or the batch was already committed.
  bool fenced = false;
  // The number of the batch's last statement.
  int64_t last_number = 0;
};

// Writes the core's changes in one transaction. Its statements are numbered from `last_number` + 1,
// and the same changes always need the same number of statements. `progress` is called after each.
absl::StatusOr<BatchOutcome> WriteBatch(Connection& connection, int64_t epoch, int64_t last_number,
                                        const core::Records& changes,
                                        const std::function<void()>& progress);

}  // namespace drover::store
