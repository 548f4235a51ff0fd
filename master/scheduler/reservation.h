#pragma once

#include <absl/time/time.h>

#include <vector>

#include "master/scheduler/state.h"

// Keeps a large job from waiting for ever behind small ones.
namespace drover::scheduler {

// Reserves for a waiting job that a later one is about to overtake. The reservation keeps room
// under the job's caps and, unless a cap is what blocks the job, on the nodes that will be free
// soonest. Returns whether anything changed.
bool Reserve(State& state, Job& job);

// Whether the job could not start however many others ended, for want of a peer or of nodes that
// are online.
bool WaitsInVain(State& state, Job& job);

// Drops obsolete reservations, and chooses nodes again for those that are due for review.
void ReviewReservations(State& state);

// Returns when the time limits of all jobs in the hold's way will have run out. Infinite if one of
// those jobs has no limit.
absl::Time ExpectedStart(State& state, Hold& hold);
// The same for a job without a hold, if it were given a reservation now.
absl::Time ExpectedStart(State& state, Job& job);
// Returns the jobs that must end on the nodes of the job's hold, or of the reservation that it
// would be given now. A job is listed once for each such task.
std::vector<const Job*> AwaitedJobs(State& state, Job& job);

}  // namespace drover::scheduler
