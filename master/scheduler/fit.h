#pragma once

#include <absl/functional/function_ref.h>

#include <vector>

#include "master/scheduler/constraints.h"

namespace drover::scheduler {

// Returns the part of a node's room that a job may use. The result need stay valid only until the
// next call.
using RoomView = absl::FunctionRef<const Room&(NodeId)>;
// It may look at every running task, so it is called only if the tasks fit but for constraints.
using FindPeers = absl::FunctionRef<Peers()>;

// Finds room for every task of a request, or returns no grants. Tasks without constraints go to the
// narrowest domain of the topology that has room. `index` is modified during the search, and
// restored afterwards.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options,
                       RoomView view, FindPeers find_peers);
// The same for a job that may use all the room, and whose running peers are not known.
std::vector<Grant> Fit(NodeIndex& index, const Request& request, const Options& options);

Resources Sum(const std::vector<Grant>& grants);

}  // namespace drover::scheduler
