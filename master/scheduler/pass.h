#pragma once

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Goes once through everything that waits, and adds what can be done to the plan.
void RunPass(State& state, Plan& plan);

}  // namespace drover::scheduler
