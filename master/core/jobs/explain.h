#pragma once

#include <string>

#include "master/core/state.h"

namespace drover::core {

struct ExplainOptions {
  // Other jobs are named only if this accepts their workspace. Null accepts all.
  KeyFilter can_see;
  // Adds a guess of the start, the jobs in the way and what would help. That takes a look at every
  // running task.
  bool advice = false;
};

// Returns a few sentences on what the job or experiment is doing or waiting for.
v1::ExplainResponse ExplainWork(const State& state, const LiveJob& job,
                                const ExplainOptions& options);
v1::ExplainResponse ExplainWork(const State& state, const LiveExperiment& experiment,
                                const ExplainOptions& options);

}  // namespace drover::core
