#pragma once

#include <vector>

#include "cli/simulator/trace.h"

// The fill experiment: how much of a cluster can be allocated before it is too fragmented.
namespace drover::simulator {

// Adds or removes randomly chosen jobs until they ask for `load` times the cluster's slots, and
// shuffles them. The same seed gives the same jobs on every machine.
absl::Status Resample(Trace& trace, double load, uint64_t seed);

struct FillResult {
  // A placement's `job` is an index into the trace's jobs.
  std::vector<scheduler::Placement> placements;
  int64_t slot_millis = 0;
};

// Offers the jobs in order. None ever ends, and one that does not fit at once is dropped.
FillResult Fill(const Trace& trace, const core::PoolSettings& pool);

}  // namespace drover::simulator
