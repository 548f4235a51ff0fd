#pragma once

#include <absl/status/statusor.h>

#include "master/core/state.h"

namespace drover::core {

// Creates everything in a submission or, if any part must be refused, nothing.
absl::StatusOr<v1::SubmitResponse> Accept(State& state, Submission submission);

// Warnings for a priority or a weight that the pool's scheduler does not go by.
std::vector<std::string> IdleClaims(const Pool& pool, bool has_priority, bool has_weight);

// The value of `scheduler.type`.
const char* PolicyName(scheduler::Policy policy);

}  // namespace drover::core
