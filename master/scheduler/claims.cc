#include "master/scheduler/claims.h"

#include <algorithm>

namespace drover::scheduler {
namespace {

template <typename Set>
void SetMember(Set& set, const typename Set::key_type& key, bool member) {
  if (member) {
    set.insert(key);
  } else {
    set.erase(key);
  }
}

}  // namespace

template <typename Change>
void Claims::Relist(ClaimantId id, Change change) {
  Claimant& claimant = claimants_.at(id);
  List(id, claimant, false);
  change(claimant);
  List(id, claimant, true);
}

template <typename Change>
void Claims::Update(JobId id, Change change) {
  Job& job = jobs_.at(id);
  Relist(job.claimant, [&](Claimant& claimant) {
    const auto count = [&](int sign) {
      claimant.slots += sign * job.slots;
      claimant.staying_slots += job.leaving ? 0 : sign * job.slots;
      waiting_jobs_ += job.waiting_in ? sign : 0;
    };
    count(-1);
    change(job);
    count(1);
    SetMember(claimant.waiting, id, job.waiting_in.has_value());
    SetMember(claimant.evictable, id, job.preemptible && !job.leaving && !job.holdings.empty());
  });
}

void Claims::List(ClaimantId id, const Claimant& claimant, bool add) {
  if (!claimant.evictable.empty()) {
    // A job that grew beyond its first gang is evicted whole, and comes back at that gang's level.
    // If that were below its evictor's, it would take the room straight back.
    const Job& victim = jobs_.at(*claimant.evictable.rbegin());
    const int64_t growth = std::max<int64_t>(victim.slots - victim.entry_slots, 0);
    SetMember(holders_, {Level(claimant, -growth), claimant.turn, id}, add);
  }
  if (claimant.waiting.empty()) return;
  const JobId oldest = *claimant.waiting.begin();
  auto& [shape, lane] = **jobs_.at(oldest).waiting_in;
  const int64_t slots = shape.demand.slots();
  if (slots > claimant.claim.max_slots - claimant.slots) return;
  // A preemptible job ranks by the level it would reach, or those behind it would preempt it as
  // soon as it started. Others rank alike whatever their size, so that arrival order holds.
  const double level = Level(claimant, shape.preemptible ? slots : std::min<int64_t>(slots, 1));
  SetMember(lane.ready, {level, policy_ == Policy::kPriority ? Raw(oldest) : claimant.turn, id},
            add);
}

void Claims::Add(JobId id, const Terms& terms, const Claim& claim) {
  Claimant& entry = claimants_[terms.claimant];
  if (entry.jobs++ == 0) {
    entry.claim = claim;
    entry.turn = ++last_turn_;
  }
  static_cast<Terms&>(jobs_[id]) = terms;
}

void Claims::Remove(JobId id) {
  Want(id, nullptr);
  const ClaimantId claimant = jobs_.at(id).claimant;
  jobs_.erase(id);
  if (--claimants_.at(claimant).jobs == 0) claimants_.erase(claimant);
}

void Claims::SetClaim(ClaimantId id, const Claim& claim) {
  if (claimants_.contains(id)) Relist(id, [&](Claimant& claimant) { claimant.claim = claim; });
}

void Claims::Want(JobId id, const Demand* demand) {
  std::optional<Lanes::iterator> lane;
  if (demand != nullptr) {
    lane = lanes_.try_emplace({*demand, jobs_.at(id).preemptible}).first;
    ++(*lane)->second.jobs;
  }
  Update(id, [&](Job& job) { std::swap(lane, job.waiting_in); });
  if (lane && --(*lane)->second.jobs == 0) lanes_.erase(*lane);
}

void Claims::Hold(JobId id, const Holding& holding) {
  Update(id, [&](Job& job) {
    job.holdings.push_back(holding);
    job.slots += holding.used.slots;
  });
}

void Claims::Release(JobId id, const Holding& holding) {
  Update(id, [&](Job& job) {
    const auto held = std::find_if(
        job.holdings.rbegin(), job.holdings.rend(),
        [&](const Holding& h) { return h.node == holding.node && h.used == holding.used; });
    *held = job.holdings.back();
    job.holdings.pop_back();
    job.slots -= holding.used.slots;
    if (job.holdings.empty()) job.leaving = false;
  });
}

void Claims::SetLeaving(JobId id, bool leaving) {
  Update(id, [&](Job& job) { job.leaving = leaving; });
}

void Claims::TakeTurn(ClaimantId id) {
  Relist(id, [&](Claimant& claimant) { claimant.turn = ++last_turn_; });
}

double Claims::Level(const Claimant& claimant, int64_t more) const {
  switch (policy_) {
    case Policy::kFairShare:
      return static_cast<double>(claimant.staying_slots + more) / claimant.claim.weight;
    case Policy::kPriority:
      return claimant.claim.priority;
    case Policy::kRoundRobin:
      break;
  }
  return 0;
}

std::optional<JobId> Claims::NextVictim(double level) const {
  if (holders_.empty() || holders_.rbegin()->level <= level) return std::nullopt;
  return *claimants_.at(holders_.rbegin()->claimant).evictable.rbegin();
}

}  // namespace drover::scheduler
