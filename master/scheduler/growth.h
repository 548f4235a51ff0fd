#pragma once

#include <vector>

#include "master/scheduler/state.h"

namespace drover::scheduler {

// These implement Scheduler::NodesWanted, FitsOnNewNodes and Backlog. They leave the state
// unchanged.
int CountNodesWanted(State& state, const Growth& growth);
bool FitsAfterGrowth(State& state, const Growth& growth, const Demand& demand, Branch& group,
                     Branch* account);
std::vector<Demand> ListBacklog(State& state, size_t limit);

}  // namespace drover::scheduler
