#pragma once

#include <cstdint>
#include <vector>

#include "drover/v1/experiment.pb.h"

namespace drover::searcher {

// Trials that are compared with each other.
struct Bracket {
  int64_t trials = 0;
  // The times at which they are compared, rising to `max_time`. Empty without early stopping.
  std::vector<int64_t> rungs;
};

// What a search will do. Every searcher is a case of it: random search is one bracket without
// rungs, and adaptive ASHA is several with fewer and fewer.
struct SearchPlan {
  std::vector<Bracket> brackets;
  int64_t concurrency = 1;
};

SearchPlan PlanSearch(const v1::ExperimentSpec& spec);

}  // namespace drover::searcher
