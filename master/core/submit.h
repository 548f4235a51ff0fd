#pragma once

#include <absl/status/statusor.h>

#include "master/core/state.h"

namespace drover::core {

// Creates everything in a submission or, if any part must be refused, nothing.
absl::StatusOr<v1::SubmitResponse> Accept(State& state, Submission submission);

using Warnings = google::protobuf::RepeatedPtrField<std::string>;

// Whether a queue takes the job, and the job could ever run there.
absl::Status CheckHome(const State& state, Pool& pool, const std::string& queue,
                       const std::string& owner, const v1::JobSpec& spec, Warnings& warnings);

// For a priority or a weight that the pool's scheduler does not go by.
void WarnOfIdleClaims(const Pool& pool, bool has_priority, bool has_weight, Warnings& warnings);

// The value of `scheduler.type`.
const char* PolicyName(scheduler::Policy policy);

}  // namespace drover::core
