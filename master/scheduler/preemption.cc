// Who is preempted, and when.
//
// A job may evict only claimants whose level is above the level that it will have itself once it
// runs. So every preemption replaces work by strictly more entitled work, and none can be undone
// by another: equal claimants never take turns evicting each other, however many there are.

#include <algorithm>
#include <ranges>

#include "master/scheduler/fit.h"
#include "master/scheduler/scheduler.h"

namespace drover::scheduler {

std::vector<Grant> Scheduler::MakeRoom(JobId id, const Demand& demand, Plan& plan) {
  std::vector<Grant> grants = Fit(soon_, demand, options_);
  // Shares are measured in slots, so they give a job without slots no claim on others.
  const bool entitled =
      options_.preempts() && (options_.policy != Policy::kFairShare || demand.slots() > 0);
  const double level = claims_.Level(claims_.claimant(claims_.job(id).claimant), demand.slots());
  if (!grants.empty() || !entitled || !claims_.NextVictim(level) ||
      Fit(idle_, demand, options_).empty()) {
    return grants;
  }

  std::vector<JobId> victims;
  while (grants.empty()) {
    const std::optional<JobId> victim = claims_.NextVictim(level);
    if (!victim) break;
    SetLeaving(*victim, true);
    victims.push_back(*victim);
    grants = Fit(soon_, demand, options_);
  }

  // Spare each victim that the chosen room can do without, the most entitled first.
  for (const Grant& grant : grants) soon_.Take(grant.node, grant.used);
  const auto overdrawn = [&](const Claims::Holding& holding) {
    const Resources& free = soon_.at(holding.node).free;
    return std::min({free.slots, free.cpu_millis, free.memory_bytes, free.aux}) < 0 &&
           std::ranges::find(grants, holding.node, &Grant::node) != grants.end();
  };
  std::ranges::reverse(victims);
  for (const JobId victim : victims) {
    SetLeaving(victim, false);
    if (std::ranges::any_of(claims_.job(victim).holdings, overdrawn)) {
      SetLeaving(victim, true);
      plan.evictions.push_back({victim, id});
    }
  }
  for (const Grant& grant : grants) soon_.Give(grant.node, grant.used);
  return grants;
}

void Scheduler::SetLeaving(JobId id, bool leaving) {
  for (const Claims::Holding& holding : claims_.job(id).holdings) {
    if (leaving) {
      soon_.Give(holding.node, holding.used);
    } else {
      soon_.Take(holding.node, holding.used);
    }
  }
  claims_.SetLeaving(id, leaving);
}

}  // namespace drover::scheduler
