#pragma once

#include "master/scheduler/state.h"

// Why a job waits, in words, from the same state and filters that place jobs.
namespace drover::scheduler {

Explanation ExplainWait(State& state, Job& job);

// Nothing if the request could be met in an idle pool.
std::optional<std::string> ExplainImpossible(State& state, const Request& request, Branch& group,
                                             Branch* account);

}  // namespace drover::scheduler
