#include "master/scheduler/entitlement.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace drover::scheduler {
namespace {

// Levels that differ by rounding alone are equal.
bool Above(double level, double other) { return level - other > 1e-9 * std::abs(other); }

// How many times its evictor's cost a victim must exceed, so that two jobs do not keep swapping.
constexpr double kCostMargin = 2;
// Seniority counts this much later between users and between costs. Otherwise a user could buy a
// start every hour by keeping jobs in the queue.
constexpr absl::Duration kSeniorityDelay = absl::Hours(48);
// A job that was moved is not moved again until it has run this long.
constexpr absl::Duration kTimeBetweenMoves = absl::Minutes(10);

using VisitJob = absl::FunctionRef<bool(const Job&)>;

bool VisitClaimant(const Claimant& claimant, VisitJob visit) {
  const auto& jobs = claimant.holdings->evictable;
  return std::any_of(jobs.rbegin(), jobs.rend(),
                     [&](const auto& job) { return visit(*job.second); });
}

// Leaves out claimants that are ranked below `lowest`.
bool VisitBranch(const Branch& branch, const Rank& lowest, VisitJob visit) {
  const auto& claimants = branch.evictable_claimants;
  for (auto entry = claimants.rbegin(); entry != claimants.rend() && entry->first >= lowest;
       ++entry) {
    if (VisitClaimant(*entry->second, visit)) return true;
  }
  return std::any_of(branch.evictable_branches.rbegin(), branch.evictable_branches.rend(),
                     [&](const auto& child) { return VisitBranch(*child.second, lowest, visit); });
}

bool IsReclaimable(const Job& victim, const Branch& side) {
  for (const Branch* queue = victim.claimant->group; queue != side.parent; queue = queue->parent) {
    if (!queue->quota.reclaimable) return false;
  }
  return true;
}

}  // namespace

// The queue, user or claimant that stands for a job in a comparison. It is the job's claimant if
// `branch` is null.
struct Entitlement::Side {
  const Branch* branch;
  const Job* job;

  bool is_queue() const { return branch != nullptr && branch->kind == Branch::Kind::kQueue; }
  bool Has(const Job& other) const {
    return branch != nullptr ? IsWithin(other.claimant->group, *branch)
                             : other.claimant == job->claimant;
  }
};

std::pair<Entitlement::Side, Entitlement::Side> Entitlement::SidesOf(const Job& first,
                                                                     const Job& second) const {
  const Branch* a = first.claimant->group;
  const Branch* b = second.claimant->group;
  if (a == b) return {{nullptr, &first}, {nullptr, &second}};
  while (a->parent != b->parent) {
    const Branch*& deeper = a->depth >= b->depth ? a : b;
    deeper = deeper->parent;
  }
  return {{a, &first}, {b, &second}};
}

double Entitlement::LevelWith(const Side& side, const Resources& change, int sign) const {
  const Claimant& claimant = *side.job->claimant;
  if (side.branch == nullptr) return shares_.Level(claimant, Staying(claimant).Plus(change, sign));
  const double level = shares_.Level(*side.branch, side.branch->usage.staying.Plus(change, sign));
  return side.is_queue() ? level : shares_.LevelFor(*side.job, level);
}

double Entitlement::ShareWith(const Side& side, const Resources& change, int sign) const {
  if (side.branch != nullptr)
    return shares_.ShareLevel(*side.branch, side.branch->usage.staying.Plus(change, sign));
  const Claimant& claimant = *side.job->claimant;
  return Staying(claimant).Plus(change, sign).DominantShare(shares_.total()) /
         (options_.rules().by_share ? claimant.settings.weight : 1);
}

double Entitlement::DebtOf(const Side& side) const {
  return side.branch != nullptr ? costs_.Debt(LevelWith(side, {}, 0)) : 0;
}

double Entitlement::CostToBeat(const Job& job, const Side& side) const {
  return kCostMargin * costs_.OfWaiting(job) + DebtOf(side);
}

bool Entitlement::IsSenior(absl::Time senior_at, const Side& side) const {
  const bool later = !side.is_queue() && (side.branch != nullptr || options_.rules().by_cost);
  return senior_at + (later ? kSeniorityDelay : absl::ZeroDuration()) <= now_;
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
  if (job.spare) return Above(ShareWith(theirs, {}, 0), ShareWith(mine, {}, 0));
  if (const absl::Time first = std::min(job.senior_at, other.senior_at); IsSenior(first, mine))
    return first < other.senior_at;
  if (options_.rules().by_cost && !mine.is_queue()) {
    return Above(costs_.OfWaiting(other) + DebtOf(theirs), costs_.OfWaiting(job) + DebtOf(mine));
  }
  return Above(LevelWith(theirs, {}, 0), LevelWith(mine, {}, 0));
}

absl::Time Entitlement::ProtectedUntil(const Job& job) const {
  return options_.min_run_time == absl::ZeroDuration() ? absl::InfinitePast()
                                                       : job.run->start + options_.min_run_time;
}

bool Entitlement::MayMove(const Job& job, const Job& victim) const {
  // Only a larger job moves another, so a chain of moves ends.
  if (!victim.preemptible || victim.leaving || victim.lane != nullptr ||
      victim.claimant->holdings->spares > 0 ||
      victim.run->used.slot_millis >= job.lane->request.total.slot_millis ||
      ProtectedUntil(victim) > now_ ||
      (victim.moved && now_ - victim.run->start < kTimeBetweenMoves))
    return false;
  const auto [mine, theirs] = SidesOf(job, victim);
  return mine.is_queue() ? IsReclaimable(victim, *theirs.branch)
                         : PriorityOf(victim) >= PriorityOf(job);
}

std::optional<Tier> Entitlement::MaySpareEvict(const Job& job, const Job& victim,
                                               const Resources& evicted) const {
  const auto [mine, theirs] = SidesOf(job, victim);
  const int urgency = mine.is_queue() ? 0 : PriorityOf(job) - PriorityOf(victim);
  const double before = ShareWith(theirs, evicted, -1);
  const double after = ShareWith(theirs, evicted.Plus(victim.run->used), -1);
  // The midpoint keeps the last task of an odd number from going back and forth.
  const bool fairer =
      Above(std::midpoint(before, after), ShareWith(mine, job.lane->request.total, 1));
  if (urgency > 0 || (urgency == 0 && !fairer)) return std::nullopt;
  return Tier{.regular = false, .urgency = urgency, .deficit_if_evicted = -after};
}

std::optional<Tier> Entitlement::MayEvict(const Job& job, const Job& victim,
                                          absl::Span<const Job* const> chosen) const {
  if (victim.spare && !victim.leaving && !job.spare) return Tier{.regular = false};
  if (!(job.spare ? victim.spare : victim.preemptible) || victim.leaving ||
      victim.claimant == job.claimant || ProtectedUntil(victim) > now_)
    return std::nullopt;
  const auto [mine, theirs] = SidesOf(job, victim);
  const bool same_queue = !mine.is_queue();
  if (same_queue && PriorityOf(victim) < PriorityOf(job)) return std::nullopt;

  Resources evicted;
  for (const Job* other : chosen) {
    if (theirs.Has(*other)) evicted.Add(other->run->used);
  }
  if (job.spare) return MaySpareEvict(job, victim, evicted);
  const auto& lenders = victim.run->lenders;
  const bool borrowed = std::ranges::find(lenders, job.id) != lenders.end();
  if (options_.rules().by_cost && same_queue) {
    const double cost = victim.claimant->holdings->evictable_rank->level + DebtOf(theirs);
    const bool costlier = Above(cost, CostToBeat(job, mine));
    if (!costlier && !(borrowed && IsSenior(job.senior_at, mine))) return std::nullopt;
    return Tier{.same_queue = true, .deficit_if_evicted = -cost};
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
  if (borrowed && (IsSenior(job.senior_at, mine) || !Above(my_level, their_level_after)))
    return tier;
  if (!same_queue) {
    if (their_level <= 0 || !IsReclaimable(victim, *theirs.branch)) return std::nullopt;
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
  const bool by_cost = options_.rules().by_cost;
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
    const bool user = (*mine)->kind == Branch::Kind::kUser;
    const int priority = user ? PriorityOf(job) : 0;
    const Side side = {*mine, &job};
    const double level_after = user && by_cost ? CostToBeat(job, side) : LevelWith(side, need, 1);
    for (auto entry = siblings.rbegin();
         entry != siblings.rend() && may_have_victim(entry->first, priority, level_after);
         ++entry) {
      const Branch& theirs = *entry->second;
      const Rank lowest = {priority,
                           user && by_cost ? level_after - costs_.Debt(theirs.level) : -1};
      if (&theirs != *mine && theirs.quota.reclaimable && VisitBranch(theirs, lowest, visit))
        return true;
    }
  }
  const auto& siblings = claimant.group->evictable_claimants;
  if (siblings.empty()) return false;
  const Side side = {nullptr, &job};
  const double level_after = by_cost ? CostToBeat(job, side) : LevelWith(side, need, 1);
  for (auto entry = siblings.rbegin();
       entry != siblings.rend() && may_have_victim(entry->first, PriorityOf(job), level_after);
       ++entry) {
    if (entry->second != &claimant && VisitClaimant(*entry->second, visit)) return true;
  }
  return false;
}

}  // namespace drover::scheduler
