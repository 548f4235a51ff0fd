#pragma once

#include <functional>

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

struct BatchOutcome {
  // Nothing was written: the epoch is another, or the batch is there already.
  bool fenced = false;
  int64_t last_number = 0;
};

// Writes the core's changes in one transaction. Its statements have the numbers that follow
// `last_number`, and the same changes always take the same count of them. `progress` follows each.
absl::StatusOr<BatchOutcome> WriteBatch(Connection& connection, int64_t epoch, int64_t last_number,
                                        const core::Records& changes,
                                        const std::function<void()>& progress);

}  // namespace drover::store
