#pragma once

#include <map>
#include <string>

#include "master/store/history.h"

// What users have used: slots over time, and room.
namespace drover::store {

// Both ends of the period must be set.
absl::StatusOr<v1::GetUsageResponse> ReadUsage(Database& database,
                                               const v1::GetUsageRequest& request,
                                               const Scope& scope);

// What a metric's value takes in the database, with its indexes.
inline constexpr int64_t kBytesPerMetricValue = 290;

// By user. It reads every job.
using StoredByUser = std::map<std::string, v1::StoredBytes>;
absl::StatusOr<StoredByUser> CountStoredBytes(Database& database);

}  // namespace drover::store
