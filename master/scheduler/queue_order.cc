#include "master/scheduler/queue_order.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace drover::scheduler {
namespace {

// The search of a lane ends after this many jobs that `wanted` rejects.
constexpr size_t kMaxSkippedJobs = 10'000;

std::vector<const Job*> MergeLanes(const State& state, const Branch& group, size_t limit,
                                   absl::FunctionRef<bool(JobId)> wanted) {
  absl::btree_map<Rank, const Job*> first;
  for (const auto& [lane_rank, lane] : group.ready_lanes) {
    size_t skipped = 0;
    for (const auto& [head_rank, claimant] : lane->heads) {
      const Job& job = *claimant->waiting.begin()->second;
      const Rank rank = state.claimants.RankAmongLanes(*claimant);
      if (first.size() == limit && first.rbegin()->first < rank) break;
      if (wanted(job.id)) {
        first.emplace(rank, &job);
        if (first.size() > limit) first.erase(std::prev(first.end()));
      } else if (++skipped == kMaxSkippedJobs) {
        break;
      }
    }
  }
  std::vector<const Job*> order;
  for (const auto& [rank, job] : first) order.push_back(job);
  return order;
}

// With `jobs_stay`, each job in the order raises its user's level for the next, as if none ended.
std::vector<const Job*> OrderOf(const State& state, const Branch& branch, size_t limit,
                                bool jobs_stay, absl::FunctionRef<bool(JobId)> wanted) {
  if (branch.ready_branches.empty()) return MergeLanes(state, branch, limit, wanted);
  absl::btree_map<Rank, const Job*> first;
  size_t children = 0;
  for (const auto& [child_rank, child] : branch.ready_branches) {
    if (children == limit) break;
    const std::vector<const Job*> order = OrderOf(state, *child, limit, jobs_stay, wanted);
    children += order.empty() ? 0 : 1;
    Resources used = child->usage.staying;
    for (size_t turn = 0; turn < order.size(); ++turn) {
      Rank rank = {.turn = static_cast<double>(turn), .serial = static_cast<int64_t>(children)};
      if (child->kind == Branch::Kind::kUser) {
        rank.priority = order[turn]->claimant->ready_rank.priority;
        rank.level = state.shares.LevelFor(*order[turn], state.shares.Level(*child, used));
        if (state.options.rules().by_cost)
          rank.level = state.costs.OfWaiting(*order[turn]) + state.costs.Debt(rank.level);
        if (jobs_stay) used.Add(order[turn]->lane->request.total);
      }
      first.emplace(rank, order[turn]);
      if (first.size() > limit) first.erase(std::prev(first.end()));
    }
  }
  std::vector<const Job*> order;
  for (const auto& [rank, job] : first) order.push_back(job);
  return order;
}

}  // namespace

std::vector<JobId> QueueOrderOf(State& state, size_t limit, absl::FunctionRef<bool(JobId)> wanted) {
  std::vector<JobId> ids;
  for (const Job* job : OrderOf(state, state.shares.root(), limit, /*jobs_stay=*/true, wanted))
    ids.push_back(job->id);
  return ids;
}

std::optional<std::vector<const Job*>> JobsAhead(State& state, const Job& job, size_t limit) {
  std::vector<const Job*> ahead = OrderOf(state, state.shares.root(), limit, /*jobs_stay=*/false,
                                          [](JobId /*id*/) { return true; });
  const auto own = std::ranges::find(ahead, job.claimant, &Job::claimant);
  if (own == ahead.end()) return std::nullopt;
  ahead.erase(own, ahead.end());
  for (const auto& [id, sibling] : job.claimant->waiting) {
    if (id == job.id) break;
    if (ahead.size() == limit) return std::nullopt;
    ahead.push_back(sibling);
  }
  return ahead;
}

}  // namespace drover::scheduler
