#pragma once

#include "master/core/state.h"

namespace drover::core {

// In population-based training, a trial begins with its parent's files and latest checkpoint.

// Keeps what a finished trial passes on.
void RememberParent(LiveExperiment& experiment, const v1::Job& trial);

void InheritFromParent(const LiveExperiment& experiment, v1::Job& trial);

}  // namespace drover::core
