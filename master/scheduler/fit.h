#pragma once

#include <vector>

#include "master/scheduler/node_index.h"

namespace drover::scheduler {

// The part of a node's room that a job may use. It is asked only about nodes whose whole room
// would do, and its result is used before it is asked again.
using View = absl::FunctionRef<const Room&(NodeId)>;

// Finds room for every task of a request, in one rack if it can, or returns nothing. `index` is
// used for working, and is left as it was.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options, View view);
// The same for a job that may use all the room.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options);

Resources Sum(const std::vector<Grant>& grants);

}  // namespace drover::scheduler
