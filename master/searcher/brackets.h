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

// Gives every bracket about the same total training time.
std::vector<Bracket> HalvingBrackets(const v1::SearcherSpec& spec);

}  // namespace drover::searcher
