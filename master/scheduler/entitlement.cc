#include "master/scheduler/entitlement.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cmath>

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
  const auto& claimants = branch.evictable_claimants;
  for (auto entry = claimants.rbegin();
       entry != claimants.rend() && entry->first.priority >= priority; ++entry) {
    if (VisitClaimant(*entry->second, visit)) return true;
  }
  return std::any_of(
      branch.evictable_branches.rbegin(), branch.evictable_branches.rend(),
      [&](const auto& child) { return VisitBranch(*child.second, priority, visit); });
}

}  // namespace

// The queue, user or claimant that stands for a job in a comparison. Exactly one field is set.
struct Entitlement::Side {
  const Branch* branch;
  const Claimant* claimant;

  bool is_queue() const { return branch != nullptr && branch->kind == Branch::Kind::kQueue; }
  bool Has(const Job& job) const {
    return branch != nullptr ? IsWithin(job.claimant->group, *branch) : job.claimant == claimant;
  }
};

std::pair<Entitlement::Side, Entitlement::Side> Entitlement::SidesOf(const Job& first,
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
  return options_.rules().by_priority ? job.claimant->settings.priority : 0;
}

bool Entitlement::IsLeastUrgentOfQueue(const Job& job) const {
  const Branch& group = *job.claimant->group;
  const Rank& last = group.kind == Branch::Kind::kUser
                         ? group.parent->evictable_branches.rbegin()->first
                         : group.evictable_claimants.rbegin()->first;
  return PriorityOf(job) >= last.priority;
}

bool Entitlement::IsAhead(const Job& job, const Job& other) const {
  const auto [mine, theirs] = SidesOf(job, other);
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
  if (victim.spare && !victim.leaving) return Tier{.regular = false};
  if (!victim.preemptible || victim.leaving || victim.claimant == job.claimant) return std::nullopt;
  const auto [mine, theirs] = SidesOf(job, victim);
  const bool same_queue = !mine.is_queue();
  if (same_queue && PriorityOf(victim) < PriorityOf(job)) return std::nullopt;

  Resources evicted;
  for (const Job* other : chosen) {
    if (theirs.Has(*other)) evicted.Add(other->run->used);
  }
  const double their_level = LevelWith(theirs, evicted, -1);
  const double their_level_after = LevelWith(theirs, evicted.Plus(victim.run->used), -1);
  const Tier tier = {true,
                     same_queue,
                     same_queue ? -PriorityOf(victim) : 0,
                     mine.branch == nullptr,
                     same_queue ? 0 : -their_level,
                     -PriorityOf(victim),
                     -their_level_after};
  if (same_queue && PriorityOf(victim) > PriorityOf(job)) return tier;

  const double my_level = LevelWith(mine, {}, 0);
  const double my_level_after = LevelWith(mine, job.lane->request.total, 1);
  if (!same_queue && their_level <= 0 && my_level_after > 0) return std::nullopt;
  const auto& lenders = victim.run->lenders;
  if (std::ranges::find(lenders, job.id) != lenders.end() &&
      (job.senior_at <= now_ || !Above(my_level, their_level_after)))
    return tier;
  if (!same_queue) {
    if (their_level <= 0) return std::nullopt;
    for (const Branch* queue = victim.claimant->group; queue != theirs.branch->parent;
         queue = queue->parent) {
      if (!queue->quota.reclaimable) return std::nullopt;
    }
    if (my_level_after <= 0) return tier;
    // The victim would in turn evict a less urgent job of its queue, which may be shielded.
    if (victim.shielded && !IsLeastUrgentOfQueue(victim)) return std::nullopt;
  }
  if (Above(their_level, my_level_after) &&
      (!victim.shielded || Above(their_level_after, my_level)))
    return tier;
  return std::nullopt;
}

bool Entitlement::FindVictim(const Job& job, const Branch& scope, VisitJob visit) const {
  const Resources& need = job.lane->request.total;
  const Claimant& claimant = *job.claimant;
  // Whether a sibling at this rank or a lower one could have a victim. `level_after` is the level
  // that the job's side would have with the job running.
  const auto may_have_victim = [](const Rank& rank, int priority, double level_after) {
    return rank.priority > priority ||
           (rank.priority == priority && Above(rank.level, std::max(level_after, 0.0)));
  };

  absl::InlinedVector<const Branch*, 8> path;
  for (const Branch* branch = claimant.group; branch != &scope; branch = branch->parent)
    path.push_back(branch);
  for (auto mine = path.rbegin(); mine != path.rend(); ++mine) {
    const auto& siblings = (*mine)->parent->evictable_branches;
    if (siblings.size() == ((*mine)->evictable_rank ? 1U : 0U)) continue;
    const int priority = (*mine)->kind == Branch::Kind::kUser ? PriorityOf(job) : 0;
    const double level_after = LevelWith({*mine, nullptr}, need, 1);
    for (auto entry = siblings.rbegin();
         entry != siblings.rend() && may_have_victim(entry->first, priority, level_after);
         ++entry) {
      if (entry->second != *mine && entry->second->quota.reclaimable &&
          VisitBranch(*entry->second, priority, visit)) {
        return true;
      }
    }
  }
  const auto& siblings = claimant.group->evictable_claimants;
  if (siblings.empty()) return false;
  const double level_after = LevelWith({nullptr, &claimant}, need, 1);
  for (auto entry = siblings.rbegin();
       entry != siblings.rend() && may_have_victim(entry->first, PriorityOf(job), level_after);
       ++entry) {
    if (entry->second != &claimant && VisitClaimant(*entry->second, visit)) return true;
  }
  return false;
}

}  // namespace drover::scheduler
