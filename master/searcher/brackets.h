#pragma once

#include <cstdint>
#include <vector>

#include "drover/v1/experiment.pb.h"

namespace drover::searcher {

// Trials that are compared with each other.
struct Bracket {
  int64_t trials = 0;
  // The training times at which the trials are compared, ascending to `max_time`. Empty without
  // early stopping.
  std::vector<int64_t> rungs;
};

// Returns the brackets of a successive-halving search, most rungs first. The trials are divided so
// that every bracket gets about the same total training time.
std::vector<Bracket> HalvingBrackets(const v1::SearcherSpec& spec);

}  // namespace drover::searcher
