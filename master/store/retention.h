#pragma once

#include <absl/time/time.h>

#include "common/model/reference.h"
#include "master/store/logs.h"

namespace drover::store {

// In days. -1 is for ever.
struct RetentionDays {
  int logs;
  int metrics;
  int audit;
};

// Deletes the logs, metrics and audit entries that are older than `days`, in small steps.
// Unfinished work keeps everything. Returns how many attempts have lost their logs.
absl::StatusOr<int64_t> ApplyRetention(Database& database, LogStore& logs, RetentionDays days,
                                       absl::Time now);

// Sets how long the logs of a job, or of all of an experiment's trials, are kept.
absl::Status SetLogRetention(Database& database, Reference reference, int days);

}  // namespace drover::store
