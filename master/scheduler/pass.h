#pragma once

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Examines the waiting jobs once, and adds the resulting placements and evictions to the plan.
void RunPass(State& state, Plan& plan);

// Returns until when a job with this demand holds out for its preferred topologies.
absl::Time PatienceEnd(const State& state, const Job& job, const Demand& demand);

}  // namespace drover::scheduler
