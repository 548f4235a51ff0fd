#pragma once

#include "master/core/state.h"

namespace drover::core {

// An unmanaged trial runs outside the cluster. Its attempts have no agent, and its client sends the
// reports. This adds one to the experiment, and returns its record.

absl::StatusOr<v1::Job> AddTrial(State& state, LiveExperiment& experiment,
                                 const v1::AddTrialRequest& request);

// Applies a client's heartbeat, start, report entry or exit. The caller has already stored the logs
// and metrics.
absl::Status TrackRun(State& state, LiveJob& job, const v1::TrackRequest& request);

// Fails the trial if its heartbeat has timed out. Returns when to check again.
absl::Time CheckHeartbeat(State& state, LiveJob& job);

}  // namespace drover::core
