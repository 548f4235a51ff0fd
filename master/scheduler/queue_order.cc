#include "master/scheduler/queue_order.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace drover::scheduler {
namespace {

// The search of a lane ends after this many jobs that `wanted` rejects.
constexpr size_t kMaxSkippedJobs = 10'000;

std::vector<JobId> MergeLanes(const Branch& group, size_t limit,
                              absl::FunctionRef<bool(JobId)> wanted) {
  absl::btree_map<Rank, JobId> first;
  for (const auto& [lane_rank, lane] : group.ready_lanes) {
    size_t skipped = 0;
    for (const auto& [rank, claimant] : lane->heads) {
      if (first.size() == limit && first.rbegin()->first < rank) break;
      const JobId job = claimant->waiting.begin()->first;
      if (wanted(job)) {
        first.emplace(rank, job);
        if (first.size() > limit) first.erase(std::prev(first.end()));
      } else if (++skipped == kMaxSkippedJobs) {
        break;
      }
    }
  }
  std::vector<JobId> order;
  for (const auto& [rank, job] : first) order.push_back(job);
  return order;
}

}  // namespace

std::vector<JobId> QueueOrderOf(const Branch& root, size_t limit,
                                absl::FunctionRef<bool(JobId)> wanted) {
  if (root.ready_branches.empty()) return MergeLanes(root, limit, wanted);
  std::vector<std::vector<JobId>> child_orders;
  for (const auto& [rank, branch] : root.ready_branches) {
    if (child_orders.size() == limit) break;
    if (auto child_order = QueueOrderOf(*branch, limit, wanted); !child_order.empty())
      child_orders.push_back(std::move(child_order));
  }
  std::vector<JobId> order;
  for (size_t turn = 0; turn < limit; ++turn) {
    for (const std::vector<JobId>& child_order : child_orders) {
      if (turn < child_order.size() && order.size() < limit) order.push_back(child_order[turn]);
    }
  }
  return order;
}

}  // namespace drover::scheduler
