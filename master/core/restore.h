#pragma once

#include "master/core/state.h"

namespace drover::core {

// Fills an empty state from the store's records.
void Restore(State& state, const Settings& settings, Snapshot snapshot);

}  // namespace drover::core
