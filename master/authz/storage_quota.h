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

// How much each user has stored, against `user_limits`. Work that runs is never stopped for them.
// Counting reads whole tables, so it is done the more seldom the
// longer it takes, and what users send meanwhile is added. Thread-safe.
class StorageQuota {
 public:
  StorageQuota(const Reloadable<config::MasterConfig>& config, store::Database& database,
               auth::Directory& directory, engine::Engine& engine)
      : config_(config), database_(database), directory_(directory), engine_(engine) {}

  // Counts so many more bytes in the database as the user's, unless either limit would be exceeded.
  // It goes by the last count, and does not block. The limits are multiplied by `slack`.
  absl::Status TryReserve(const std::string& user, int64_t bytes, int slack = 1);
  // The same, and counts again before it refuses.
  absl::Status Reserve(const std::string& user, int64_t bytes, int slack = 1);

  // Unless the last count is more recent than `factor` times what it took, or than `least`.
  absl::Status Recount(int factor, absl::Duration least = absl::ZeroDuration());

  // By the last count.
  store::StoredByUser All();

 private:
  bool IsExempt(const std::string& user) const;
  absl::Status CheckWithinLimits(const v1::StoredBytes& stored, int64_t more_bytes,
                                 int slack) const;
  void PublishLimits(const store::StoredByUser& totals);
  void Add(const std::string& user, int64_t database_bytes);
  v1::StoredBytes Of(const std::string& user);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  auth::Directory& directory_;
  engine::Engine& engine_;

  std::mutex counting_;
  absl::Time counted_ = absl::InfinitePast();
  absl::Duration took_;
  // What the core was last told, for crons.
  core::UserLimits published_;
  std::mutex mutex_;
  store::StoredByUser totals_;
};

}  // namespace drover::authz
