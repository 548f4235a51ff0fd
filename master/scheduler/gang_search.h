#pragma once

#include <vector>

#include "master/scheduler/fit.h"

namespace drover::scheduler {

// Whether the layout has tasks that differ. Placing one task after another finds room for equal
// tasks if there is any, but may miss it for these.
bool IsUnequal(const Layout& layout);

// Which nodes and domains the search tries first, by the room that is free on them in the index.
enum class SearchOrder { kFullest, kEmptiest };

// Searches depth first for a node for every task of a layout that is not divisible, within the
// constraints. It returns no grants if there is no such placement, or after a bounded number of
// steps back. `view` may give more room than is free.
std::vector<Grant> SearchGang(const NodeIndex& index, const Layout& layout,
                              ConstraintTracker tracker, RoomView view, SearchOrder order);

}  // namespace drover::scheduler
