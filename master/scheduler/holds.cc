#include "master/scheduler/holds.h"

#include <algorithm>

#include "master/scheduler/reservation.h"

namespace drover::scheduler {

void AddStake(State& state, Hold& hold, NodeId node, const Ask& ask) {
  const Resources need = NeedOn(hold, node, ask);
  std::vector<NodeUse::Stake>& stakes = state.use(node).stakes;
  if (hold.nodes.insert(node).second || !ask.divisible) {
    stakes.push_back({&hold, need, ask.match, ask.shape});
  } else {
    std::ranges::find(stakes, &hold, &NodeUse::Stake::hold)->need.Add(need);
  }
  hold.total.Add(need);
  hold.start.reset();
}

Resources NeedOn(const Hold& hold, NodeId node, const Ask& ask) {
  return ask.divisible && hold.nodes.contains(node) ? Resources{ask.need.slot_millis} : ask.need;
}

void ClearStakes(State& state, Hold& hold) {
  for (const NodeId node : hold.nodes) {
    std::erase_if(state.use(node).stakes,
                  [&](const NodeUse::Stake& stake) { return stake.hold == &hold; });
  }
  hold.nodes.clear();
  hold.total = {};
  hold.start.reset();
}

void DropHold(State& state, Job& job) {
  if (!job.hold) return;
  Hold& hold = *job.hold;
  if (hold.promised) {
    const auto lane = state.promises.find(job.lane->serial);
    lane->second.erase(hold.serial);
    if (lane->second.empty()) state.promises.erase(lane);
    state.ripe.erase(hold.serial);
    state.clearing.insert(hold.nodes.begin(), hold.nodes.end());
    if (job.urge != Urge::kStart) state.repairs.insert(job.id);
  } else {
    state.reservations.erase(hold.serial);
    for (Branch* scope : hold.limits) std::erase(scope->claims, &hold);
  }
  const absl::btree_set<NodeId> nodes = hold.nodes;
  state.Update(
      job,
      [&] {
        ClearStakes(state, hold);
        job.hold.reset();
      },
      &job.lane->key->demand);
  for (const NodeId node : nodes) state.NoteRoom(node);
  ++state.release_count;
  state.changed = true;
}

void Promise(State& state, Job& job, std::unique_ptr<Hold> hold) {
  DropHold(state, job);
  hold->promised = true;
  state.Update(job, [&] { job.hold = std::move(hold); });
  state.promises[job.lane->serial][job.hold->serial] = &job;
  state.ripe[job.hold->serial] = &job;
  state.repairs.erase(job.id);
  state.changed = true;
}

Room RoomSoon(State& state, NodeId node) {
  Room room = state.nodes.at(node).room;
  for (const NodeUse::Tenant& tenant : state.use(node).tenants) {
    if (tenant.job->leaving) room.Give(tenant.grant);
  }
  return room;
}

bool Redeem(State& state, const Hold& hold, NodeId node, Room& room, std::vector<Grant>& grants) {
  for (const NodeUse::Stake& stake : state.use(node).stakes) {
    if (stake.hold != &hold) continue;
    if (!room.Fits(stake.need, *stake.match)) return false;
    room.Take(grants.emplace_back(
        Grant{node, stake.need, stake.shape, room.Choose(stake.need, *stake.match)}));
  }
  return true;
}

Access::Bond Access::BondTo(Hold& hold) const {
  if (hold.job == &job_) return Bond::kNone;
  // Promises are met in order, so that two on one node do not wait for each other.
  if (hold.promised)
    return job_.promised() && job_.hold->serial < hold.serial ? Bond::kNone : Bond::kFirm;
  if (job_.spare) return Bond::kFirm;
  if (job_.urge != Urge::kStart || hold.job->claimant == job_.claimant ||
      state_.entitlement.IsAhead(job_, *hold.job)) {
    return Bond::kNone;
  }
  if (job_.time_limit != absl::InfiniteDuration()) {
    const absl::Time start = ExpectedStart(state_, hold);
    if (start != absl::InfiniteFuture() && state_.now + job_.time_limit <= start)
      return Bond::kEndsInTime;
  }
  return job_.preemptible ? Bond::kBorrowable : Bond::kFirm;
}

bool Access::Respects(Hold& hold) {
  const Bond bond = BondTo(hold);
  if (bond < Bond::kBorrowable || (bond == Bond::kBorrowable && borrowing_)) return false;
  could_borrow_ = could_borrow_ || bond == Bond::kBorrowable;
  obstacle_ = &hold;
  return true;
}

void Access::Restrict(NodeId node, Room& room, const Hold* own) {
  const std::vector<NodeUse::Stake>& stakes = state_.use(node).stakes;
  // Where it has a stake itself, it need not wait for reservations that were made around that.
  const auto yields = [&](const Hold& other) {
    return job_.hold && job_.hold->nodes.contains(node) &&
           (job_.promised() ||
            (job_.hold->serial < other.serial && !state_.entitlement.IsAhead(*other.job, job_)));
  };
  std::optional<Room> soon;
  for (const NodeUse::Stake& stake : stakes) {
    if (!stake.hold->promised || !Respects(*stake.hold)) continue;
    if (!soon) soon = RoomSoon(state_, node);
    room.SetAside(stake.need, *stake.match, *soon);
  }
  for (const NodeUse::Stake& stake : stakes) {
    if (stake.hold == own ||
        (!stake.hold->promised && !yields(*stake.hold) && Respects(*stake.hold)))
      room.SetAside(stake.need, *stake.match);
  }
}

const Room& Access::operator()(NodeId node) {
  const Room& room = state_.nodes.at(node).room;
  if (state_.use(node).stakes.empty()) return room;
  scratch_ = room;
  Restrict(node, scratch_);
  return scratch_;
}

std::optional<Shares::Excess> Access::Exceeds(const Resources& need, bool soon) {
  const Claimant& claimant = *job_.claimant;
  return state_.shares.Exceeds(*claimant.group, claimant.account, need, [&](const Branch& scope) {
    Resources used = scope.usage.staying.Plus(scope.usage.leaving, soon ? 0 : 1);
    if (job_.promised() && (&scope == claimant.account || IsWithin(claimant.group, scope))) {
      used.Add(job_.hold->total, -1);
    }
    for (Hold* hold : scope.claims) {
      // Of two reservations under one cap, the older goes first.
      if (!job_.promised() && (!job_.hold || hold->serial < job_.hold->serial) && Respects(*hold))
        used.Add(hold->job->lane->request.total);
    }
    return used;
  });
}

void Access::Borrow(const std::vector<Grant>& grants, Job::Run& run) {
  const auto borrow = [&](Hold& hold) {
    if (!hold.promised && hold.job->claimant != job_.claimant &&
        std::ranges::find(run.lenders, hold.job->id) == run.lenders.end()) {
      hold.borrowers.insert(job_.id);
      run.lenders.push_back(hold.job->id);
    }
  };
  for (const Grant& grant : grants) {
    for (const NodeUse::Stake& stake : state_.use(grant.node).stakes) {
      stake.hold->start.reset();
      if (job_.preemptible) borrow(*stake.hold);
    }
  }
  if (!job_.preemptible) return;
  for (const Branch* scope :
       state_.shares.LimitsOn(*job_.claimant->group, job_.claimant->account)) {
    for (Hold* hold : scope->claims) borrow(*hold);
  }
}

}  // namespace drover::scheduler
