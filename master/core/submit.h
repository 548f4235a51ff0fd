#pragma once

#include <absl/status/statusor.h>

#include "master/core/objects/objects.h"

namespace drover::core {

// Creates everything in a submission or, if any part must be refused, nothing.
absl::StatusOr<v1::SubmitResponse> Accept(State& state, Submission submission);

// Checks a spec against the cluster as it is now, and gives it the pool's defaults.
absl::Status CheckAgainstCluster(State& state, v1::JobSpec& spec, const std::string& owner,
                                 Warnings& warnings);
absl::Status CheckRoomFor(const State& state, size_t jobs, size_t objects);

// Whether a queue takes the job, and the job could ever run there.
absl::Status CheckCanRun(const State& state, Pool& pool, const std::string& queue,
                         const std::string& owner, const v1::JobSpec& spec, Warnings& warnings);

// For a priority or a weight that the pool's scheduler does not go by.
void WarnOfIgnoredSettings(const Pool& pool, bool has_priority, bool has_weight,
                           Warnings& warnings);

// Fails if the owner would have more than `limit` unfinished jobs.
absl::Status CheckJobLimit(const State& state, const std::string& owner, size_t new_jobs,
                           size_t limit);

}  // namespace drover::core
