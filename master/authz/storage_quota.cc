#include "master/authz/storage_quota.h"

#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/time.h"

namespace drover::authz {

absl::Status StorageQuota::Recount(int factor, absl::Duration min_interval) {
  const std::lock_guard recount_lock(recount_mutex_);
  const absl::Time began = SteadyNow();
  // The first 200 ms are not charged, so a quick count is held back only by `min_interval`.
  const absl::Duration cost =
      std::max(last_count_duration_ - absl::Milliseconds(200), absl::ZeroDuration());
  if (began - last_count_time_ < std::max(factor * cost, min_interval)) return absl::OkStatus();
  ASSIGN_OR_RETURN(store::StoredByUser totals, store::CountStoredBytes(database_));
  last_count_time_ = SteadyNow();
  last_count_duration_ = last_count_time_ - began;
  PublishLimits(totals);
  const std::lock_guard lock(mutex_);
  totals_ = std::move(totals);
  return absl::OkStatus();
}

void StorageQuota::Add(const std::string& user, int64_t database_bytes) {
  const std::lock_guard lock(mutex_);
  v1::StoredBytes& stored = totals_[user];
  stored.set_user(user);
  stored.set_database_bytes(stored.database_bytes() + database_bytes);
}

v1::StoredBytes StorageQuota::TotalsOf(const std::string& user) {
  const std::lock_guard lock(mutex_);
  const auto found = totals_.find(user);
  return found == totals_.end() ? v1::StoredBytes() : found->second;
}

store::StoredByUser StorageQuota::All() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

bool StorageQuota::IsExempt(const std::string& user) const {
  const auto rights = directory_.RightsOf(user);
  return rights && rights->admin();
}

void StorageQuota::PublishLimits(const store::StoredByUser& totals) {
  const auto max_jobs = config_->At("/user_limits/unfinished_jobs").get<size_t>();
  core::UserLimits user_limits;
  for (const auto& [user, stored] : totals) {
    if (!IsExempt(user)) user_limits[user] = {max_jobs, MessageOf(CheckWithinLimits(stored, 0, 1))};
  }
  if (user_limits == published_) return;
  published_ = user_limits;
  engine_.Post([user_limits](core::Core& core) { core.SetUserLimits(user_limits); });
}

absl::Status StorageQuota::CheckWithinLimits(const v1::StoredBytes& stored, int64_t more_bytes,
                                             int slack) const {
  const auto config = config_.Get();
  for (const auto& [key, used] : {std::pair("database_bytes", stored.database_bytes() + more_bytes),
                                  {"storage_bytes", stored.storage_bytes()}}) {
    const int64_t limit = config->At("/user_limits")[key];
    if (used / slack > limit)
      return absl::FailedPreconditionError(
          absl::StrCat(stored.user(), " would have ", FormatBytes(used),
                       " stored, and the limit is ", FormatBytes(limit),
                       "; make room with drover delete, or have an admin raise user_limits.", key));
  }
  return absl::OkStatus();
}

absl::Status StorageQuota::TryReserve(const std::string& user, int64_t bytes, int slack) {
  if (IsExempt(user)) return absl::OkStatus();
  v1::StoredBytes stored = TotalsOf(user);
  stored.set_user(user);
  RETURN_IF_ERROR(CheckWithinLimits(stored, bytes, slack));
  Add(user, bytes);
  return absl::OkStatus();
}

absl::Status StorageQuota::Reserve(const std::string& user, int64_t bytes, int slack) {
  if (TryReserve(user, bytes, slack).ok()) return absl::OkStatus();
  RETURN_IF_ERROR(Recount(/*factor=*/5));
  return TryReserve(user, bytes, slack);
}

}  // namespace drover::authz
