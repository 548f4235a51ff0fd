#pragma once

#include <string>

#include "master/core/state.h"

namespace drover::core {

// Sends each attempt's Start command to its agent. The command is built from stored records alone,
// so it can be sent again after a restart.
void SendStarts(State& state, const LiveJob& job, const std::vector<const v1::Attempt*>& attempts);
// Sends the current peers and mounted files to the job's live attempts or, if it is set, just to
// `only`.
void SendPodEnvironment(State& state, const LiveJob& job, const v1::Attempt* only = nullptr);

}  // namespace drover::core
