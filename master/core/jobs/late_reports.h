#pragma once

#include <optional>

#include "master/core/state.h"

// Handles reports about attempts that the master gave up while their agent was disconnected. Their
// files and checkpoints are kept. Their results count unless another attempt has replaced them.
namespace drover::core {

// See Core::ReportLate.
bool HandleLateReport(State& state, LiveAgent& agent, const v1::Report& report,
                      std::optional<StoredAttempt> stored);

}  // namespace drover::core
