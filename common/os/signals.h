#pragma once

#include <absl/time/time.h>

namespace drover {

// From now on SIGINT and SIGTERM do not end the process, and go to WaitForStopSignal.
void HoldStopSignals();

// Calls HoldStopSignals, routes SIGHUP to TakeReloadSignal, ignores SIGPIPE, and raises the limit
// on open files to its maximum.
void PrepareDaemon();

// Whether SIGHUP has come since the last call.
bool TakeReloadSignal();

// Returns whether SIGINT or SIGTERM came within `timeout`.
bool WaitForStopSignal(absl::Duration timeout = absl::InfiniteDuration());

}  // namespace drover
