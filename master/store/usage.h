#pragma once

#include <map>
#include <string>

#include "master/store/history.h"

// What users have used: slot hours and stored bytes.
namespace drover::store {

// Returns the slot hours used in the request's period. Both ends of the period must be set.
absl::StatusOr<v1::GetUsageResponse> ReadUsage(Database& database,
                                               const v1::GetUsageRequest& request,
                                               const Scope& scope);

// Brings the sums that ReadUsage uses up to date, for some of the attempts that have changed. That
// only makes it faster. Returns whether more is left to do.
absl::StatusOr<bool> RefreshUsageSums(Database& database);

// The space to allow for a metric value or a profiler's sample that is not stored yet, including
// its name and indexes.
inline constexpr int64_t kBytesPerMetricValue = 100;

// The bytes that each user has stored. Counting them reads every job.
using StoredByUser = std::map<std::string, v1::StoredBytes>;
absl::StatusOr<StoredByUser> CountStoredBytes(Database& database);

}  // namespace drover::store
