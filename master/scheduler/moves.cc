#include "master/scheduler/moves.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "master/scheduler/hold_placement.h"

namespace drover::scheduler {
namespace {

// How many of the emptiest nodes are considered, besides one for each task.
constexpr int kMaxNodesConsidered = 64;

// One attempt to make room for one job, and the Planner for PlaceHold. Chosen jobs are marked as
// leaving at once, and unmarked if the attempt fails.
class MovePlanner {
 public:
  // The slots that move, and the jobs.
  using Cost = std::pair<int64_t, size_t>;

  MovePlanner(State& state, Job& job)
      : state_(state),
        job_(job),
        access_(state, job),
        hold_(std::make_unique<Hold>(Hold{.job = &job, .serial = ++state.last_hold_serial})) {}

  bool Try(const HoldAttempt& attempt, Plan& plan) {
    if (!PlaceHold(state_, *hold_, attempt, *this) || moving_.empty() ||
        access_.Exceeds(hold_->total.Plus(MovedTotal()), /*soon=*/true) ||
        !std::ranges::all_of(
            hold_->nodes,
            [&](NodeId node) { return HasHeldRoom(state_, access_, *hold_, node); }) ||
        !KeepRoom()) {
      for (const NodeUse::Occupant& task : moving_) state_.SetLeaving(*task.job, false);
      ClearHeldTasks(state_, *hold_);
      return false;
    }
    for (const NodeUse::Occupant& task : moving_) {
      task.job->moved = true;
      plan.evictions.push_back({task.job->id, job_.id, /*moved=*/true});
    }
    Nominate(state_, job_, std::move(hold_));
    return true;
  }

  void Candidates(const Ask& ask, NodeIndex::Visit visit) const {
    int left = kMaxNodesConsidered + ask.count;
    state_.nodes.EmptiestFirst({}, nullptr,
                               [&](NodeId node) { return visit(node) || --left == 0; });
  }

  std::optional<Cost> Evaluate(NodeId node, const Resources& need, const Match& match) {
    Room room = RoomSoon(state_, node);
    const auto fits = [&] {
      Room usable = room;
      access_.Restrict(node, usable, hold_.get());
      return usable.Fits(need, match);
    };
    last_choice_.clear();
    if (fits()) return Cost();
    last_choice_ = MovableOn(node);
    for (const NodeUse::Occupant& task : last_choice_) room.Release(task.grant);
    if (!fits()) return std::nullopt;
    Cost cost;
    std::erase_if(last_choice_, [&](const NodeUse::Occupant& task) {
      room.Take(task.grant);
      if (fits()) return true;
      room.Release(task.grant);
      cost = {cost.first + task.grant.used.slot_millis, cost.second + 1};
      return false;
    });
    return cost;
  }

  std::vector<NodeId> Accept() {
    for (const NodeUse::Occupant& task : last_choice_)
      state_.SetLeaving(*moving_.emplace_back(task).job, true);
    return {};
  }

  Room BestCase(NodeId node) {
    Room room = RoomSoon(state_, node);
    for (const NodeUse::Occupant& task : MovableOn(node)) room.Release(task.grant);
    access_.Restrict(node, room);
    return room;
  }

 private:
  static void SortLargestFirst(std::vector<NodeUse::Occupant>& tasks) {
    std::ranges::sort(tasks, std::greater(), [](const NodeUse::Occupant& task) {
      return std::pair(task.grant.used.slot_millis, -Raw(task.job->id));
    });
  }

  Resources MovedTotal() const {
    Resources total;
    for (const NodeUse::Occupant& task : moving_) total.Add(task.grant.used);
    return total;
  }

  // Whether no other job waits that could take the victim's place under a cap while it is stopped.
  bool KeepsQuota(const Job& victim) const {
    const Claimant& claimant = *victim.claimant;
    const Branch& root = state_.shares.root();
    const auto is_contested = [&](const Branch* scope) {
      if (scope == &root) return false;
      int64_t waiting = scope->waiting;
      for (const Branch* group : scope->groups) waiting += group->waiting;
      if (scope == claimant.account && scope->groups.empty()) return root.waiting > 1;
      return waiting > (IsUnder(job_, *scope) ? 1 : 0);
    };
    return claimant.waiting.empty() &&
           std::ranges::none_of(state_.shares.LimitsOn(*claimant.group, claimant.account),
                                is_contested);
  }

  // Returns those that have some other node to go to, the largest first.
  std::vector<NodeUse::Occupant> MovableOn(NodeId node) {
    std::vector<NodeUse::Occupant> tasks;
    for (const NodeUse::Occupant& task : state_.use(node).occupants) {
      if (task.match && task.job->run->nodes.size() == 1 &&
          state_.entitlement.MayMove(job_, *task.job) && !state_.NeedsAsPeer(job_, *task.job) &&
          KeepsQuota(*task.job) && DestinationOf(task))
        tasks.push_back(task);
    }
    SortLargestFirst(tasks);
    return tasks;
  }

  // Returns the fullest other node with room that is not held for anything.
  std::optional<NodeId> DestinationOf(const NodeUse::Occupant& task) {
    std::optional<NodeId> found;
    state_.nodes.FullestFirst(task.grant.used, nullptr, [&](NodeId node) {
      if (node == task.grant.node || !task.match->Allows(node) ||
          state_.nodes.at(node).spec->on_probation)
        return false;
      Room room = state_.nodes.at(node).room;
      for (const NodeUse::HeldTask& held : state_.use(node).held_tasks) {
        if (held.hold != job_.hold.get()) room.SetAside(held.need, *held.match);
      }
      for (const NodeUse::Arrival& arrival : state_.use(node).arrivals)
        room.SetAside(arrival.need, *arrival.match);
      if (room.Fits(task.grant.used, *task.match)) found = node;
      return found.has_value();
    });
    return found;
  }

  // Keeps room for every job that moves, or for none.
  bool KeepRoom() {
    SortLargestFirst(moving_);
    for (auto task = moving_.begin(); task != moving_.end(); ++task) {
      if (const std::optional<NodeId> node = DestinationOf(*task)) {
        state_.use(*node).arrivals.push_back({task->job->id, task->grant.used, task->match});
        state_.moves[task->job->id] = {*node, absl::InfiniteFuture()};
        continue;
      }
      while (task != moving_.begin())
        state_.use(state_.moves.extract((--task)->job->id).mapped().first).arrivals.pop_back();
      return false;
    }
    return true;
  }

  State& state_;
  Job& job_;
  Access access_;
  std::unique_ptr<Hold> hold_;
  std::vector<NodeUse::Occupant> moving_;
  std::vector<NodeUse::Occupant> last_choice_;
};

}  // namespace

bool MoveJobsFor(State& state, Job& job, Plan& plan) {
  Lane& lane = *job.lane;
  if (!state.options.defragment || !state.MayNominate(job) ||
      state.shares.root().evictable_branches.empty() ||
      lane.request.total.slot_millis > state.nodes.free_slot_millis() ||
      !state.IsPossible(lane, job.claimant->account) ||
      Access(state, job).Exceeds(lane.request.total, /*soon=*/true))
    return false;
  return std::ranges::any_of(
      HoldAttempts(lane.request, state.options),
      [&](const HoldAttempt& attempt) { return MovePlanner(state, job).Try(attempt, plan); });
}

void EndMove(State& state, JobId job) {
  const auto move = state.moves.extract(job);
  if (move.empty()) return;
  const NodeId node = move.mapped().first;
  std::erase_if(state.use(node).arrivals,
                [&](const NodeUse::Arrival& arrival) { return arrival.job == job; });
  state.NoteRoom(node);
}

}  // namespace drover::scheduler
