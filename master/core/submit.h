#pragma once

#include <absl/status/statusor.h>

#include "master/core/objects/objects.h"

namespace drover::core {

// Creates everything in a submission or, if any part must be refused, nothing.
absl::StatusOr<v1::SubmitResponse> AcceptSubmission(State& state, Submission submission);

// Checks a spec against the cluster's current state, and fills in its pool's defaults.
absl::Status CheckAgainstCluster(State& state, v1::JobSpec& spec, const std::string& owner,
                                 Warnings& warnings);
// Fails if this many new jobs and objects would exceed the cluster's limits.
absl::Status CheckClusterLimits(const State& state, size_t jobs, size_t objects);

// Fails if the queue does not accept new work. A job that could never run there causes a failure or
// only a warning, depending on `launch_error` and on the pool.
absl::Status CheckCanRun(const State& state, Pool& pool, const std::string& queue,
                         const std::string& owner, const v1::JobSpec& spec, Warnings& warnings);

// Adds a warning for a priority or a weight that the pool's scheduler ignores.
void WarnOfIgnoredSettings(const Pool& pool, bool has_priority, bool has_weight,
                           Warnings& warnings);

// Fails if the owner would have more than `limit` unfinished jobs.
absl::Status CheckJobLimit(const State& state, const std::string& owner, size_t new_jobs,
                           size_t limit);

}  // namespace drover::core
