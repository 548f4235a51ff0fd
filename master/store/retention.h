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

// Deletes what is older, in small steps. Work that has not finished keeps everything.
absl::Status ApplyRetention(Database& database, LogStore& logs, RetentionDays days, absl::Time now);

}  // namespace drover::store
