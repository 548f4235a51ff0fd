#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "master/scheduler/node_index.h"

namespace drover::scheduler {

// Returns the part of a node's room that a job may use. It is called only for nodes whose total
// free room would be enough. The result need stay valid only until the next call.
using RoomView = absl::FunctionRef<const Room&(NodeId)>;

// Finds room for every task of a request, in one rack if possible, or returns no grants. `index` is
// modified during the search, and restored afterwards.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options,
                       RoomView view);
// The same for a job that may use all the room.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options);

Resources Sum(const std::vector<Grant>& grants);

}  // namespace drover::scheduler
