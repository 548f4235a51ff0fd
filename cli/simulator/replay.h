#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/simulator/trace.h"

namespace drover::simulator {

// What became of one job.
struct JobResult {
  // Why the job never ran, or nullopt if it ran.
  std::optional<std::string> refusal;
  // The wait until the job's first start, and the sum of all its waits.
  absl::Duration first_wait;
  absl::Duration waited;
  // How long it held its slots.
  absl::Duration held;
  absl::Time end;
  int preemptions = 0;
  // The first wait that `why` would have guessed at its arrival. Only a sample of jobs has one.
  std::optional<absl::Duration> guessed_wait;
};

struct ReplayResult {
  // In the order of the trace.
  std::vector<JobResult> job_results;
  // Every start, in order of time. A placement's `job` is an index into the trace's jobs.
  std::vector<scheduler::Placement> placements;
};

// Each job arrives at its time and runs for its length, or to its time limit. A preempted job keeps
// its progress, and holds its slots during its grace period without making progress.
ReplayResult Replay(const Trace& trace, const core::PoolSettings& pool);

}  // namespace drover::simulator
