#pragma once

#include <absl/status/status.h>

#include "drover/v1/job.pb.h"

namespace drover::formats {

// Fills in the defaults that need no cluster, and checks all that the core takes for granted.
// Every spec passes through here, whatever it was translated from. The error lists each problem.
absl::Status NormalizeJobSpec(v1::JobSpec& spec);

absl::Status CheckPriority(int priority);
absl::Status CheckWeight(double weight);

// Hides the registry secrets, for showing a spec.
void RedactJobSpec(v1::JobSpec& spec);

}  // namespace drover::formats
