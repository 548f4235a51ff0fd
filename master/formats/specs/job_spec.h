#pragma once

#include <absl/status/status.h>

#include <string>

#include "drover/v1/api.pb.h"

namespace drover::formats {

// Fills in the defaults that need no cluster, and checks all that the core takes for granted.
// Every spec passes through here, whatever it was translated from. The error lists each problem.
absl::Status NormalizeJobSpec(v1::JobSpec& spec);

absl::Status CheckBucket(const v1::Bucket& bucket);
absl::Status CheckPriority(int priority);
absl::Status CheckWeight(double weight);
absl::Status CheckSecretName(const std::string& name);

// Gives a spec the request's queue, time limit, dependencies, placement, named resources and
// secrets, and its choice about files.
void AddScheduling(const v1::ApplyRequest& request, v1::JobSpec& spec);

}  // namespace drover::formats
