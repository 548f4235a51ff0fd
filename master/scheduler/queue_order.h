#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "master/scheduler/entities.h"

namespace drover::scheduler {

// Implements Scheduler::QueueOrder for the subtree of `root`.
std::vector<JobId> QueueOrderOf(const Branch& root, size_t limit,
                                absl::FunctionRef<bool(JobId)> wanted);

}  // namespace drover::scheduler
