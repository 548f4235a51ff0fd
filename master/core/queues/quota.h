#pragma once

#include <absl/status/status.h>

#include "drover/v1/cluster.pb.h"
#include "master/scheduler/types.h"

// Checks a queue's record, and converts it to and from the scheduler's types.
namespace drover::core {

// Returns a queue with weight 1 and no quota.
v1::Queue NewQueue(const std::string& pool, const std::string& name);
// Checks everything about the queue that does not depend on the rest of the tree.
absl::Status CheckQueue(const v1::Queue& queue);

scheduler::Quota QuotaOf(const v1::Queue& queue);
scheduler::Amounts AmountsOf(const v1::Amounts& amounts);
v1::Amounts AmountsOf(const scheduler::Resources& resources);

}  // namespace drover::core
