#include "master/scheduler/holds.h"

#include <absl/container/btree_set.h>
#include <absl/time/time.h>

#include <algorithm>
#include <utility>

#include "master/scheduler/reservation.h"

namespace drover::scheduler {

void AddHeldTask(State& state, Hold& hold, NodeId node, const Ask& ask) {
  const Resources need = NeedOn(hold, node, ask);
  std::vector<NodeUse::HeldTask>& held_tasks = state.use(node).held_tasks;
  if (hold.nodes.insert(node).second || !ask.divisible) {
    held_tasks.push_back({&hold, need, ask.match, ask.shape});
  } else {
    std::ranges::find(held_tasks, &hold, &NodeUse::HeldTask::hold)->need.Add(need);
  }
  hold.total.Add(need);
  hold.start.reset();
}

Resources NeedOn(const Hold& hold, NodeId node, const Ask& ask) {
  return ask.divisible && hold.nodes.contains(node) ? Resources{ask.need.slot_millis} : ask.need;
}

void ClearHeldTasks(State& state, Hold& hold) {
  for (const NodeId node : hold.nodes) {
    std::erase_if(state.use(node).held_tasks,
                  [&](const NodeUse::HeldTask& held_task) { return held_task.hold == &hold; });
  }
  hold.nodes.clear();
  hold.total = {};
  hold.start.reset();
}

void DropHold(State& state, Job& job) {
  if (!job.hold) return;
  Hold& hold = *job.hold;
  if (hold.nominated) {
    const auto lane = state.nominations.find(job.lane->serial);
    lane->second.erase(hold.serial);
    if (lane->second.empty()) state.nominations.erase(lane);
    state.ready_nominations.erase(hold.serial);
    state.clearing.insert(hold.nodes.begin(), hold.nodes.end());
    if (job.demand_kind != DemandKind::kStart) state.repairs.insert(job.id);
    if (job.spare) state.waiting_spares.insert(job.id);
  } else {
    state.reservations.erase(hold.serial);
    for (Branch* scope : hold.capped_scopes) std::erase(scope->cap_holds, &hold);
  }
  const absl::btree_set<NodeId> nodes = hold.nodes;
  state.Update(
      job,
      [&] {
        ClearHeldTasks(state, hold);
        job.hold.reset();
      },
      &job.lane->key->demand);
  for (const NodeId node : nodes) state.NoteRoom(node);
  ++state.release_count;
  state.changed = true;
}

void Nominate(State& state, Job& job, std::unique_ptr<Hold> hold) {
  DropHold(state, job);
  hold->nominated = true;
  ++state.nominations_in_plan[job.id];
  state.Update(job, [&] { job.hold = std::move(hold); });
  state.nominations[job.lane->serial][job.hold->serial] = &job;
  state.ready_nominations[job.hold->serial] = &job;
  state.repairs.erase(job.id);
  state.waiting_spares.erase(job.id);
  state.changed = true;
}

bool StillMeetsConstraints(State& state, const Hold& hold) {
  const Request& request = hold.job->lane->request;
  if (!request.HasRequiredConstraint() || hold.nodes.empty()) return true;
  std::vector<std::pair<NodeId, const NodeUse::HeldTask*>> tasks;
  for (const NodeId node : hold.nodes) {
    for (const NodeUse::HeldTask& task : state.use(node).held_tasks) {
      if (task.hold == &hold) tasks.emplace_back(node, &task);
    }
  }
  const std::vector<Layout> layouts = request.Layouts(state.options.heterogeneous_fits);
  const auto layout = std::ranges::find_if(layouts, [&](const Layout& each) {
    return !request.spans() || each.front().need == tasks.front().second->need;
  });
  if (layout == layouts.end()) return false;
  ConstraintTracker tracker(state.nodes, *layout, request.constraints, state.PeersOf(request));
  return std::ranges::all_of(
      tasks, [&](const auto& task) { return tracker.TryAdd(task.second->shape, task.first); });
}

std::vector<Grant> FitNow(State& state, const Request& request, RoomView view) {
  return Fit(state.nodes, request, state.options, view, [&] { return state.PeersOf(request); });
}

Room RoomSoon(State& state, NodeId node) {
  Room room = state.nodes.at(node).room;
  for (const NodeUse::Occupant& occupant : state.use(node).occupants) {
    if (occupant.job->leaving) room.Release(occupant.grant);
  }
  return room;
}

bool TakeHeldRoom(State& state, const Hold& hold, NodeId node, Room& room,
                  std::vector<Grant>& grants) {
  for (const NodeUse::HeldTask& held_task : state.use(node).held_tasks) {
    if (held_task.hold != &hold) continue;
    if (!room.Fits(held_task.need, *held_task.match)) return false;
    room.Take(grants.emplace_back(Grant{node, held_task.need, held_task.shape,
                                        room.Choose(held_task.need, *held_task.match)}));
  }
  return true;
}

bool HasHeldRoom(State& state, Access& access, const Hold& hold, NodeId node) {
  Room room = RoomSoon(state, node);
  access.Restrict(node, room);
  std::vector<Grant> grants;
  return TakeHeldRoom(state, hold, node, room, grants);
}

Access::Restriction Access::RestrictionBy(Hold& hold) const {
  if (hold.job == &job_) return Restriction::kNone;
  // The older nomination goes first, so that two on one node do not wait for each other.
  if (hold.nominated)
    return !all_nominations_ && job_.nominated() && job_.hold->serial < hold.serial
               ? Restriction::kNone
               : Restriction::kStrict;
  if (job_.spare) return Restriction::kStrict;
  if (job_.demand_kind != DemandKind::kStart || hold.job->claimant == job_.claimant ||
      state_.entitlement.IsAhead(job_, *hold.job)) {
    return Restriction::kNone;
  }
  if (job_.time_limit != absl::InfiniteDuration()) {
    const absl::Time start = ExpectedStart(state_, hold);
    if (start != absl::InfiniteFuture() && state_.now + job_.time_limit <= start)
      return Restriction::kEndsInTime;
  }
  // A stream of borrowers would always include one that has not had its minimum running time.
  if (state_.options.min_run_time > absl::ZeroDuration() && hold.job->senior_at <= state_.now)
    return Restriction::kStrict;
  return job_.preemptible ? Restriction::kBorrowable : Restriction::kStrict;
}

bool Access::Respects(Hold& hold) {
  const Restriction restriction = RestrictionBy(hold);
  if (restriction < Restriction::kBorrowable ||
      (restriction == Restriction::kBorrowable && borrowing_))
    return false;
  could_borrow_ = could_borrow_ || restriction == Restriction::kBorrowable;
  obstacle_ = &hold;
  return true;
}

void Access::Restrict(NodeId node, Room& room, const Hold* own) {
  const std::vector<NodeUse::HeldTask>& held_tasks = state_.use(node).held_tasks;
  // On a node where the job has a hold itself, it ignores the reservations that were made around
  // that hold.
  const auto is_ignored = [&](const Hold& other) {
    return job_.hold && job_.hold->nodes.contains(node) &&
           (job_.nominated() ||
            (job_.hold->serial < other.serial && !state_.entitlement.IsAhead(*other.job, job_)));
  };
  bool arrives = false;
  for (const NodeUse::Arrival& arrival : state_.use(node).arrivals) {
    arrives = arrives || arrival.job == job_.id;
    if (arrival.job != job_.id) room.SetAside(arrival.need, *arrival.match);
  }
  std::optional<Room> soon;
  for (const NodeUse::HeldTask& held_task : held_tasks) {
    if (!held_task.hold->nominated || !Respects(*held_task.hold)) continue;
    if (!soon) soon = RoomSoon(state_, node);
    room.SetAside(held_task.need, *held_task.match, *soon);
  }
  for (const NodeUse::HeldTask& held_task : held_tasks) {
    if (held_task.hold == own || (!held_task.hold->nominated && !arrives &&
                                  !is_ignored(*held_task.hold) && Respects(*held_task.hold)))
      room.SetAside(held_task.need, *held_task.match);
  }
}

const Room& Access::operator()(NodeId node) {
  const Room& room = state_.nodes.at(node).room;
  if (!state_.use(node).has_holds()) return room;
  scratch_ = room;
  Restrict(node, scratch_);
  return scratch_;
}

std::optional<Shares::Excess> Access::Exceeds(const Resources& need, bool soon) {
  const Claimant& claimant = *job_.claimant;
  return state_.shares.Exceeds(*claimant.group, claimant.account, need, [&](const Branch& scope) {
    Resources used = scope.usage.staying.Plus(scope.usage.leaving, soon ? 0 : 1);
    if (job_.nominated() && IsUnder(job_, scope)) {
      used.Add(job_.hold->total, -1);
    }
    for (Hold* hold : scope.cap_holds) {
      // Of two reservations under one cap, the older goes first.
      if (!job_.nominated() && (!job_.hold || hold->serial < job_.hold->serial) && Respects(*hold))
        used.Add(hold->job->lane->request.total);
    }
    return used;
  });
}

void Access::Borrow(const std::vector<Grant>& grants, Job::Run& run) {
  const auto borrow = [&](Hold& hold) {
    if (!hold.nominated && hold.job->claimant != job_.claimant &&
        std::ranges::find(run.lenders, hold.job->id) == run.lenders.end()) {
      hold.borrowers.insert(job_.id);
      run.lenders.push_back(hold.job->id);
    }
  };
  for (const Grant& grant : grants) {
    for (const NodeUse::HeldTask& held_task : state_.use(grant.node).held_tasks) {
      held_task.hold->start.reset();
      if (job_.preemptible) borrow(*held_task.hold);
    }
  }
  if (!job_.preemptible) return;
  for (const Branch* scope :
       state_.shares.LimitsOn(*job_.claimant->group, job_.claimant->account)) {
    for (Hold* hold : scope->cap_holds) borrow(*hold);
  }
}

}  // namespace drover::scheduler
