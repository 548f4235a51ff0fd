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

// The space that one metric value takes in the database, including its indexes.
inline constexpr int64_t kBytesPerMetricValue = 290;

// The bytes that each user has stored. Counting them reads every job.
using StoredByUser = std::map<std::string, v1::StoredBytes>;
absl::StatusOr<StoredByUser> CountStoredBytes(Database& database);

}  // namespace drover::store
