#pragma once

#include "master/scheduler/state.h"

// Defragmentation. When the free room would be enough for a waiting job but is scattered, smaller
// preemptible jobs are stopped to join it. Each has room kept on another node, so nobody's share
// changes.
namespace drover::scheduler {

// Tries to make room for the job in that way. If it can, it adds the evictions to the plan,
// nominates the job and returns true.
bool MoveJobsFor(State& state, Job& job, Plan& plan);

// Gives up the room that is kept for the job, if any.
void EndMove(State& state, JobId job);

}  // namespace drover::scheduler
