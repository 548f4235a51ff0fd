#include "master/scheduler/entitlement.h"

#include <algorithm>

namespace drover::scheduler {
namespace {

// Levels that differ by rounding alone are equal.
bool Above(double level, double other) { return level - other > 1e-9 * std::abs(other); }

using VisitJob = absl::FunctionRef<bool(const Job&)>;

bool VisitClaimant(const Claimant& claimant, VisitJob visit) {
  const auto& jobs = claimant.holdings->evictable;
  return std::any_of(jobs.rbegin(), jobs.rend(),
                     [&](const auto& job) { return visit(*job.second); });
}

// Leaves out claimants that are more urgent than `priority`.
bool VisitBranch(const Branch& branch, int priority, VisitJob visit) {
  const auto& claimants = branch.yielding_claimants;
  for (auto each = claimants.rbegin(); each != claimants.rend() && each->first.priority >= priority;
       ++each) {
    if (VisitClaimant(*each->second, visit)) return true;
  }
  return std::any_of(
      branch.yielding_branches.rbegin(), branch.yielding_branches.rend(),
      [&](const auto& child) { return VisitBranch(*child.second, priority, visit); });
}

}  // namespace

// A branch, or else a claimant.
struct Entitlement::Side {
  const Branch* branch;
  const Claimant* claimant;

  bool is_queue() const { return branch != nullptr && branch->kind == Branch::Kind::kQueue; }
  bool Has(const Job& job) const {
    return branch != nullptr ? IsWithin(job.claimant->group, *branch) : job.claimant == claimant;
  }
};

std::pair<Entitlement::Side, Entitlement::Side> Entitlement::Split(const Job& first,
                                                                   const Job& second) const {
  const Branch* a = first.claimant->group;
  const Branch* b = second.claimant->group;
  if (a == b) return {{nullptr, first.claimant}, {nullptr, second.claimant}};
  while (a->parent != b->parent) {
    const Branch*& deeper = a->depth >= b->depth ? a : b;
    deeper = deeper->parent;
  }
  return {{a, nullptr}, {b, nullptr}};
}

double Entitlement::LevelWith(const Side& side, const Resources& change, int sign) const {
  if (side.branch != nullptr)
    return shares_.Level(*side.branch, side.branch->usage.staying.Plus(change, sign));
  return shares_.Level(*side.claimant, Staying(*side.claimant).Plus(change, sign));
}

int Entitlement::PriorityOf(const Job& job) const {
  return options_.rules().by_priority ? job.claimant->claim.priority : 0;
}

bool Entitlement::IsLeastUrgentOfQueue(const Job& job) const {
  const Branch& group = *job.claimant->group;
  const Rank& last = group.kind == Branch::Kind::kUser
                         ? group.parent->yielding_branches.rbegin()->first
                         : group.yielding_claimants.rbegin()->first;
  return PriorityOf(job) >= last.priority;
}

bool Entitlement::IsAhead(const Job& job, const Job& other) const {
  const auto [mine, theirs] = Split(job, other);
  if (!mine.is_queue() && PriorityOf(job) != PriorityOf(other))
    return PriorityOf(job) < PriorityOf(other);
  if (mine.is_queue()) {
    const bool deserves = LevelWith(mine, job.lane->request.total, 1) <= 0;
    if (deserves != (LevelWith(theirs, other.lane->request.total, 1) <= 0)) return deserves;
  }
  if (const absl::Time first = std::min(job.senior_at, other.senior_at); first <= now_)
    return first < other.senior_at;
  return Above(LevelWith(theirs, {}, 0), LevelWith(mine, {}, 0));
}

std::optional<Tier> Entitlement::MayEvict(const Job& job, const Job& victim,
                                          absl::Span<const Job* const> chosen) const {
  if (victim.spare && !victim.leaving) return Tier{.firm = false};
  if (!victim.preemptible || victim.leaving || victim.claimant == job.claimant) return std::nullopt;
  const auto [mine, theirs] = Split(job, victim);
  const bool same_queue = !mine.is_queue();
  if (same_queue && PriorityOf(victim) < PriorityOf(job)) return std::nullopt;

  Resources gone;
  for (const Job* each : chosen) {
    if (theirs.Has(*each)) gone.Add(each->run->used);
  }
  const double their_level = LevelWith(theirs, gone, -1);
  const double their_rest = LevelWith(theirs, gone.Plus(victim.run->used), -1);
  const Tier tier = {true,
                     same_queue,
                     same_queue ? -PriorityOf(victim) : 0,
                     mine.branch == nullptr,
                     same_queue ? 0 : -their_level,
                     -PriorityOf(victim),
                     -their_rest};
  if (same_queue && PriorityOf(victim) > PriorityOf(job)) return tier;

  const double my_level = LevelWith(mine, {}, 0);
  const double my_goal = LevelWith(mine, job.lane->request.total, 1);
  if (!same_queue && their_level <= 0 && my_goal > 0) return std::nullopt;
  const auto& lenders = victim.run->lenders;
  if (std::ranges::find(lenders, job.id) != lenders.end() &&
      (job.senior_at <= now_ || !Above(my_level, their_rest)))
    return tier;
  if (!same_queue) {
    if (their_level <= 0) return std::nullopt;
    for (const Branch* queue = victim.claimant->group; queue != theirs.branch->parent;
         queue = queue->parent) {
      if (!queue->quota.reclaimable) return std::nullopt;
    }
    if (my_goal <= 0) return tier;
    // It would pass the eviction on, perhaps to a job that the shield protects.
    if (victim.shielded && !IsLeastUrgentOfQueue(victim)) return std::nullopt;
  }
  if (Above(their_level, my_goal) && (!victim.shielded || Above(their_rest, my_level))) return tier;
  return std::nullopt;
}

bool Entitlement::FindVictim(const Job& job, const Branch& scope, VisitJob visit) const {
  const Resources& need = job.lane->request.total;
  const Claimant& claimant = *job.claimant;
  // Whether anything at this rank or below could be evicted, against the job's side as it would be.
  const auto could_yield = [](const Rank& rank, int priority, double goal) {
    return rank.priority > priority ||
           (rank.priority == priority && Above(rank.level, std::max(goal, 0.0)));
  };

  absl::InlinedVector<const Branch*, 8> path;
  for (const Branch* branch = claimant.group; branch != &scope; branch = branch->parent)
    path.push_back(branch);
  for (auto mine = path.rbegin(); mine != path.rend(); ++mine) {
    const auto& siblings = (*mine)->parent->yielding_branches;
    if (siblings.size() == ((*mine)->yielding_as ? 1U : 0U)) continue;
    const int priority = (*mine)->kind == Branch::Kind::kUser ? PriorityOf(job) : 0;
    const double goal = LevelWith({*mine, nullptr}, need, 1);
    for (auto each = siblings.rbegin();
         each != siblings.rend() && could_yield(each->first, priority, goal); ++each) {
      if (each->second != *mine && each->second->quota.reclaimable &&
          VisitBranch(*each->second, priority, visit)) {
        return true;
      }
    }
  }
  const auto& siblings = claimant.group->yielding_claimants;
  if (siblings.empty()) return false;
  const double goal = LevelWith({nullptr, &claimant}, need, 1);
  for (auto each = siblings.rbegin();
       each != siblings.rend() && could_yield(each->first, PriorityOf(job), goal); ++each) {
    if (each->second != &claimant && VisitClaimant(*each->second, visit)) return true;
  }
  return false;
}

}  // namespace drover::scheduler
