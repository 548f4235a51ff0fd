#pragma once

#include "master/core/state.h"

// Listings of waiting jobs and of agents' attempts. `can_see` returns whether the caller may see a
// workspace's work.
namespace drover::core {

// See Core::Waiting. An experiment is listed once, by its first waiting trial.
v1::ListWaitingResponse ListWaitingJobs(const State& state, const Pool& pool,
                                        const std::string& queue, const std::vector<JobId>& queued,
                                        const KeyFilter& can_see);
// Adds the live agent's attempts to `agent`. For one that the caller may not see, only the slots
// are given.
void AddHolders(const State& state, const LiveAgent& live, const KeyFilter& can_see,
                v1::Agent& agent);

}  // namespace drover::core
