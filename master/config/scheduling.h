#pragma once

#include "common/config/schema.h"
#include "master/core/types.h"

// The keys that say how a pool is shared, and what they mean.
namespace drover::config {

Schema SchedulerSchema();
// The `queues` of a pool.
Schema QueuesSchema();

// `section` is what SchedulerSchema has read.
scheduler::Options SchedulerOptionsOf(const Json& section);
// `pool` is an entry of `resource_pools`, with what it inherits filled in.
core::PoolSettings PoolOf(const Json& pool);

}  // namespace drover::config
