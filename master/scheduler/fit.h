#pragma once

#include <vector>

#include "master/scheduler/node_index.h"
#include "master/scheduler/types.h"

namespace drover::scheduler {

// Finds room for every task of a demand, or returns nothing. `index` is used for working, and is
// left as it was.
std::vector<Grant> Fit(NodeIndex& index, const Demand& demand, const Options& options);

// Whether the demand is too large for one node, and allowed to use several.
bool Spans(const NodeIndex& index, const Demand& demand);

}  // namespace drover::scheduler
