#pragma once

#include <mutex>
#include <string>

#include "common/base/reloadable.h"
#include "master/auth/directory.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"
#include "master/store/usage.h"

namespace drover::authz {

// Tracks how much each user has stored, and enforces `user_limits`. Running work is never stopped
// for exceeding them. A count reads whole tables, so the longer it takes, the less often it is
// made. What users send between counts is added to the totals. Thread-safe.
class StorageQuota {
 public:
  StorageQuota(const Reloadable<config::MasterConfig>& config, store::Database& database,
               auth::Directory& directory, engine::Engine& engine)
      : config_(config), database_(database), directory_(directory), engine_(engine) {}

  // Adds `bytes` to the user's total in the database, unless the user would then exceed the limit
  // for the database or for storage. It uses the last count, and does not block. The limits are
  // multiplied by `slack`.
  absl::Status TryReserve(const std::string& user, int64_t bytes, int slack = 1);
  // Like TryReserve, but calls Recount before it refuses.
  absl::Status Reserve(const std::string& user, int64_t bytes, int slack = 1);

  // Counts again, unless the time since the last count is less than `min_interval`, or less than
  // `factor` times what that count took.
  absl::Status Recount(int factor, absl::Duration min_interval = absl::ZeroDuration());

  // Returns every user's totals, without counting again.
  store::StoredByUser All();

 private:
  bool IsExempt(const std::string& user) const;
  absl::Status CheckWithinLimits(const v1::StoredBytes& stored, int64_t more_bytes,
                                 int slack) const;
  void PublishLimits(const store::StoredByUser& totals);
  void Add(const std::string& user, int64_t database_bytes);
  v1::StoredBytes TotalsOf(const std::string& user);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;

  std::mutex recount_mutex_;
  absl::Time last_count_time_ = absl::InfinitePast();
  absl::Duration last_count_duration_;
  // The limits last sent to the core, which applies them to crons.
  core::UserLimits published_;
  std::mutex mutex_;
  store::StoredByUser totals_;
};

}  // namespace drover::authz
