#pragma once

#include <absl/time/time.h>

#include "drover/v1/api.pb.h"
#include "master/store/database.h"

namespace drover::store {

absl::Status WriteInstance(Database& database, const v1::Instance& instance);
absl::StatusOr<std::vector<v1::Instance>> ReadLiveInstances(Database& database);
// Returns the live instances, the 20 that ended last, and each pool's cost over 30 days. An empty
// `pool` means all pools.
absl::StatusOr<v1::ListInstancesResponse> ListInstances(Database& database, const std::string& pool,
                                                        absl::Time now);

}  // namespace drover::store
