#pragma once

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Finds the jobs in a waiting job's way, and tries out changes to it. It is empty for a job that
// cannot run at all.
Advice AdviseOn(State& state, Job& job);

}  // namespace drover::scheduler
