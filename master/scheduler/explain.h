#pragma once

#include <optional>
#include <string>

#include "master/scheduler/state.h"

// Why a job waits, in words, from the same state and filters that place jobs.
namespace drover::scheduler {

std::optional<std::string> UnknownLevel(const State& state,
                                        const std::vector<Constraint>& constraints);
Explanation ExplainWait(State& state, Job& job, const NameJob& name);

// Returns why the request could not be met even in an idle pool, or nothing if it could.
std::optional<std::string> ExplainImpossible(State& state, const Request& request, Branch& group,
                                             Branch* account);

}  // namespace drover::scheduler
