#pragma once

#include <absl/time/time.h>

#include <optional>

#include "master/scheduler/state.h"

namespace drover::scheduler {

// Guesses when a waiting job will start, if each running job and each job ahead of it takes as long
// as is usual for its user. Later arrivals are not foreseen. Returns nothing until a job has
// finished, and for a job that is far back in line, waits for something other than room, or cannot
// run.
std::optional<absl::Time> ForecastStart(State& state, Job& job);

}  // namespace drover::scheduler
