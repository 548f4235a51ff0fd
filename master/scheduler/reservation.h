#pragma once

#include "master/scheduler/state.h"

// Keeps a large job from waiting for ever behind small ones.
namespace drover::scheduler {

// For a waiting job that a later one is about to pass. It keeps room under the job's caps and, if
// those are not in its way, on the nodes that will be free soonest. Returns whether anything
// changed.
bool Reserve(State& state, Job& job);

// Drops the reservations that no longer serve, and looks for better nodes for the old ones.
void ReviewReservations(State& state);

// When the time limits of the jobs in its way have all run out. Infinite if one has none.
absl::Time ExpectedStart(State& state, Hold& hold);
// The same for a job without a hold, if it were given a reservation now.
absl::Time ExpectedStart(State& state, Job& job);

}  // namespace drover::scheduler
