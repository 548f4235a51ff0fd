#pragma once

#include "master/core/state.h"

namespace drover::core {

// Fills an empty state from the store's records.
void Restore(State& state, const Settings& settings, Snapshot snapshot);

// Rebuilds the pools from `settings` and puts the live records back into them, with the same result
// as a restart.
void ReplacePools(State& state, const Settings& settings);

}  // namespace drover::core
