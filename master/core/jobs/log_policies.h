#pragma once

#include "master/core/state.h"

namespace drover::core {

// Applies the job's log policy number `index`, which the attempt's agent has matched in its output.

void HandleLogMatch(State& state, LiveJob& job, const v1::Attempt& attempt, int index);

// Fails a waiting job that has been excluded from every agent that could run it.
void FailIfExcludedEverywhere(State& state, LiveJob& job);

}  // namespace drover::core
