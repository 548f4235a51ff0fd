#include "master/scheduler/scheduler.h"

#include <absl/container/flat_hash_set.h>

#include "master/scheduler/fit.h"

namespace drover::scheduler {

void Scheduler::SetNode(NodeId id, const Resources& capacity, Traits traits, bool online) {
  now_.Set(id, capacity, traits, online);
  soon_.Set(id, capacity, traits, online);
  idle_.Set(id, capacity, traits, true);
  slot_taken_[id].resize(capacity.slots);
  changed_ = true;
}

void Scheduler::RemoveNode(NodeId id) {
  for (NodeIndex* index : {&now_, &soon_, &idle_}) index->Remove(id);
  slot_taken_.erase(id);
  changed_ = true;
}

void Scheduler::AddJob(JobId id, const Terms& terms, const Claim& claim) {
  claims_.Add(id, terms, claim);
}

void Scheduler::RemoveJob(JobId id) {
  Want(id, std::nullopt);
  claims_.Remove(id);
}

void Scheduler::SetClaim(ClaimantId id, const Claim& claim) {
  claims_.SetClaim(id, claim);
  changed_ = true;
}

void Scheduler::Want(JobId id, const std::optional<Demand>& demand) {
  const auto& lane = claims_.job(id).waiting_in;
  if (lane ? (*lane)->first.demand == demand : !demand) return;
  claims_.Want(id, demand ? &*demand : nullptr);
  changed_ = true;
}

void Scheduler::Hold(JobId id, const Grant& grant) {
  now_.Take(grant.node, grant.used);
  if (!claims_.job(id).leaving) soon_.Take(grant.node, grant.used);
  for (const int slot : grant.slots) slot_taken_.at(grant.node).at(slot) = true;
  claims_.Hold(id, {grant.node, grant.used});
}

void Scheduler::Release(JobId id, const Grant& grant) {
  now_.Give(grant.node, grant.used);
  if (!claims_.job(id).leaving) soon_.Give(grant.node, grant.used);
  for (const int slot : grant.slots) slot_taken_.at(grant.node).at(slot) = false;
  claims_.Release(id, {grant.node, grant.used});
  changed_ = true;
}

void Scheduler::MarkLeaving(JobId id) {
  const Claims::Job& job = claims_.job(id);
  if (job.leaving || job.holdings.empty()) return;
  SetLeaving(id, true);
  changed_ = true;
}

Plan Scheduler::Schedule() {
  Plan plan;
  if (!changed_) return plan;
  barrier_.reset();
  reserved_.clear();
  std::vector<Reservation> reservations;
  absl::flat_hash_set<const Claims::Lane*> blocked;
  while (true) {
    const Claims::Lanes::value_type* next = nullptr;
    for (const auto& entry : claims_.lanes()) {
      const Claims::Lane& lane = entry.second;
      if (lane.ready.empty() || blocked.contains(&lane)) continue;
      if (next == nullptr || *lane.ready.begin() < *next->second.ready.begin()) next = &entry;
    }
    if (next == nullptr) break;

    const Claims::Claimant& claimant = claims_.claimant(next->second.ready.begin()->claimant);
    const JobId id = *claimant.waiting.begin();
    const int priority = claimant.claim.priority;
    if (BehindBarrier(next->first, priority)) {
      blocked.insert(&next->second);
    } else if (!Serve(id, plan, reservations)) {
      blocked.insert(&next->second);
      const Demand& demand = next->first.demand;
      if (options_.policy == Policy::kPriority && !barrier_ && demand.slots() > 0 &&
          !Fit(idle_, demand, options_).empty()) {
        barrier_ = {id, priority};
      }
    }
  }

  for (const Reservation& reservation : reservations) {
    for (const Grant& grant : reservation.grants) Release(reservation.job, grant);
    claims_.Want(reservation.job, &reservation.demand);
    reserved_.push_back(reservation.job);
  }
  // A lane that was blocked before an eviction may fit in what the eviction frees beyond need.
  changed_ = !plan.evictions.empty();
  return plan;
}

bool Scheduler::Serve(JobId id, Plan& plan, std::vector<Reservation>& reservations) {
  const Claims::Job& job = claims_.job(id);
  const Demand demand = (*job.waiting_in)->first.demand;
  if (job.leaving) {  // Evicted earlier in this pass: the caller is about to stop it.
    claims_.Want(id, nullptr);
    return true;
  }
  std::vector<Grant> grants = Fit(now_, demand, options_);
  const bool starts = !grants.empty();
  if (!starts) grants = MakeRoom(id, demand, plan);
  if (grants.empty()) return false;

  claims_.Want(id, nullptr);
  for (Grant& grant : grants) {
    if (starts) grant.slots = FreeSlots(grant);
    Hold(id, grant);
  }
  if (starts) {
    claims_.TakeTurn(job.claimant);
    plan.placements.push_back({id, std::move(grants)});
  } else {
    reservations.push_back({id, demand, std::move(grants)});
  }
  return true;
}

bool Scheduler::BehindBarrier(const Claims::Shape& shape, int priority) const {
  // A job that can be preempted may use the room in the meantime.
  return barrier_ && priority > barrier_->priority && shape.demand.slots() > 0 &&
         !(shape.preemptible && options_.preempts());
}

std::vector<int> Scheduler::FreeSlots(const Grant& grant) const {
  std::vector<int> slots;
  const std::vector<bool>& taken = slot_taken_.at(grant.node);
  for (int slot = 0; std::ssize(slots) < grant.used.slots; ++slot) {
    if (!taken.at(slot)) slots.push_back(slot);
  }
  return slots;
}

}  // namespace drover::scheduler
