#pragma once

#include <string>

#include "master/core/state.h"

namespace drover::core {

// Returns one or two sentences on what the job or experiment is doing or waiting for.
v1::ExplainResponse ExplainWork(const State& state, const LiveJob& job);
v1::ExplainResponse ExplainWork(const State& state, const LiveExperiment& experiment);

}  // namespace drover::core
