#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Implements Scheduler::QueueOrder for the subtree of `root`.
std::vector<JobId> QueueOrderOf(State& state, size_t limit, absl::FunctionRef<bool(JobId)> wanted);

// Returns the waiting jobs that come before this one, or nothing if there are more than `limit` or
// the job is not in line.
std::optional<std::vector<const Job*>> JobsAhead(State& state, const Job& job, size_t limit);

}  // namespace drover::scheduler
