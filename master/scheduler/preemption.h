#pragma once

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Finds the cheapest victims that make enough room for a waiting job, adds their evictions to the
// plan, and nominates the job for that room. If no victims would let the job start, evicts nobody
// and returns false.
bool Preempt(State& state, Job& job, Plan& plan);

}  // namespace drover::scheduler
