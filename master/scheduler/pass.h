#pragma once

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Examines the waiting jobs once, and adds the resulting placements and evictions to the plan.
void RunPass(State& state, Plan& plan);

}  // namespace drover::scheduler
