#pragma once

#include <absl/status/statusor.h>

#include "master/core/state.h"

// Work that starts only after other work has ended.
namespace drover::core {

// Returns the entries of the spec's `after` that have not ended yet. Returns ABORTED if one is
// neither live nor in `finished`, which means that it ended after the caller read `finished`.
absl::StatusOr<References> PendingDependencies(State& state, const v1::JobSpec& spec,
                                               const Submission& submission);

// Adds the waiter's dependencies to the graph.
void AddDependencies(State& state, Reference waiter, const References& waits_for);
// Removes finished work from the graph. Each waiter loses this dependency, and is canceled if
// `phase` does not meet it.
void EndDependencies(State& state, Reference ended, v1::Phase phase, const References& waits_for);

// Counts a finished job in its array, and tells those that wait for the array.
void EndArrayJob(State& state, const v1::Job& job);

}  // namespace drover::core
