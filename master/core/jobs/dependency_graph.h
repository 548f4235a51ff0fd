#pragma once

#include <absl/container/btree_set.h>

#include <vector>

#include "common/model/reference.h"

namespace drover::core {

// Which live jobs and experiments wait for which others.
class DependencyGraph {
 public:
  void Add(Reference awaited, Reference waiter) { edges_.emplace(awaited, waiter); }
  void Remove(Reference awaited, Reference waiter) { edges_.erase({awaited, waiter}); }

  // Removes the edges to `awaited`, and returns its waiters.
  std::vector<Reference> TakeWaiters(Reference awaited) {
    std::vector<Reference> waiters;
    for (auto edge = edges_.lower_bound({awaited, JobId{}});
         edge != edges_.end() && edge->first == awaited; edge = edges_.erase(edge))
      waiters.push_back(edge->second);
    return waiters;
  }

 private:
  absl::btree_set<std::pair<Reference, Reference>> edges_;
};

}  // namespace drover::core
