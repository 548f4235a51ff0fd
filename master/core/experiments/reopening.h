#pragma once

#include "master/core/state.h"

namespace drover::core {

// Makes a finished experiment and the chosen trials live again, under their old identifiers. An
// experiment or a trial that is live already is left as it is.
absl::StatusOr<v1::SubmitResponse> Reopen(State& state, Reopening reopening);

}  // namespace drover::core
