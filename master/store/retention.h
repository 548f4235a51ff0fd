#pragma once

#include <absl/time/time.h>

#include "master/store/logs.h"

namespace drover::store {

// In days. -1 is for ever.
struct RetentionDays {
  int logs;
  int metrics;
  int audit;
};

// Deletes the logs, metrics and audit entries that are older than `days`, in small steps.
// Unfinished work keeps everything.
absl::Status ApplyRetention(Database& database, LogStore& logs, RetentionDays days, absl::Time now);

}  // namespace drover::store
