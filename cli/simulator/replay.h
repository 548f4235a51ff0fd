#pragma once

#include "cli/simulator/trace.h"

namespace drover::simulator {

// What became of one job.
struct Fate {
  // Why it never ran, if it did not.
  std::optional<std::string> refusal;
  // Until its first start, and in all.
  absl::Duration first_wait;
  absl::Duration waited;
  // How long it held its slots.
  absl::Duration held;
  absl::Time end;
  int preemptions = 0;
};

struct ReplayResult {
  // In the order of the trace.
  std::vector<Fate> fates;
  // Every start, in order of time. A placement's job is an index into the trace's.
  std::vector<scheduler::Placement> placements;
};

// Each job arrives at its time and runs for its length, or to its time limit. A preempted one
// keeps its progress, and holds its slots for its grace without making more.
ReplayResult Replay(const Trace& trace, const core::PoolSettings& pool);

}  // namespace drover::simulator
