#pragma once

#include <absl/status/statusor.h>

#include "master/core/state.h"

// Changes the scheduling order of live work: its priority and weight, its position, its queue and
// its pool.
namespace drover::core {

absl::StatusOr<v1::UpdateResponse> ChangePriority(State& state, Reference target,
                                                  std::optional<int> priority,
                                                  std::optional<double> weight);
absl::StatusOr<v1::UpdateResponse> MoveWork(State& state, Reference target,
                                            const v1::MoveRequest& request);

// Sets an experiment's `max_slots`. The change is stored and reaches the scheduler with the next
// ChangePriority.
absl::Status LimitSlots(State& state, Reference target, int64_t slots);

}  // namespace drover::core
