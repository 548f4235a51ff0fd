#pragma once

#include <absl/functional/function_ref.h>

#include "agent/pods/pod_run.h"

// One run of a probe or a hook. A command runs under the container's supervisor, and so has the
// container's user, variables and limits.
namespace drover::agent {

// Polled by work that blocks, which gives up once it returns true.
using Canceled = absl::FunctionRef<bool()>;

// Both return UNAVAILABLE if nothing could be tried, which says nothing about the container. A hook
// has no timeout.
absl::Status RunProbe(ContainerDriver& driver, const TaskContainer& container,
                      const v1::Probe& probe, Canceled canceled);
absl::Status RunHook(ContainerDriver& driver, const TaskContainer& container, const v1::Probe& hook,
                     Canceled canceled);

// Returns false if it was canceled.
bool SleepUnlessCanceled(absl::Duration time, Canceled canceled);

}  // namespace drover::agent
