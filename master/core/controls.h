#pragma once

#include "master/core/state.h"

namespace drover::core {

// Does a user's action to a job or an experiment, and returns the phase that follows. A user's
// restart does not count against `max_restarts`.
absl::StatusOr<v1::Phase> ControlWork(State& state, Reference target,
                                      const v1::ControlRequest& request, const std::string& user);

}  // namespace drover::core
