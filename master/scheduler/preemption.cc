#include "master/scheduler/preemption.h"

#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>
#include <absl/types/span.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "master/scheduler/hold_placement.h"

namespace drover::scheduler {
namespace {

// Enough to try every subset of the jobs on a node of 8 GPUs.
constexpr int kMaxSearchSteps = 512;
constexpr size_t kVictimsComparedUnderCap = 12;

// A job that is evicted this many times in a row, each time within kShortRun of its start, evicts
// nobody for kShortRun. That backoff doubles with each further such eviction.
constexpr int kShortRunsBeforeBackoff = 3;
constexpr absl::Duration kShortRun = absl::Minutes(10);

void NoteEviction(Job& victim, absl::Time now) {
  constexpr int kMaxDoublings = 7;
  victim.shielded = true;
  victim.short_runs = static_cast<int8_t>(
      now - victim.run->start < kShortRun
          ? std::min(victim.short_runs + 1, kShortRunsBeforeBackoff + kMaxDoublings)
          : 0);
  if (victim.short_runs >= kShortRunsBeforeBackoff)
    victim.backoff_until = now + kShortRun * (1 << (victim.short_runs - kShortRunsBeforeBackoff));
}

// The cost of evicting a set of jobs. The fields are compared in this order.
struct EvictionCost {
  // The tier of the most entitled victim.
  std::optional<Tier> tier;
  int64_t slot_millis = 0;
  // Share of the pool, times seconds since the last checkpoint.
  double work_lost = 0;
  int64_t cpu_millis = 0;
  int victims = 0;

  auto operator<=>(const EvictionCost&) const = default;
};

struct VictimSet {
  EvictionCost cost;
  std::vector<const Job*> victims;
};

// One attempt to make room for one job, and the Planner for PlaceHold. Chosen victims are marked as
// leaving at once, and unmarked if the attempt fails.
class Preemption {
 public:
  using Cost = EvictionCost;

  Preemption(State& state, Job& job)
      : state_(state),
        job_(job),
        access_(state, job),
        hold_(std::make_unique<Hold>(Hold{.job = &job, .serial = ++state.last_hold_serial})) {
    access_.AllowBorrowing();
  }

  bool Try(const HoldAttempt& attempt, Plan& plan) {
    const Layout& layout = attempt.layout;
    several_tasks_ = layout.size() > 1 || layout.front().count > 1;
    if (!MeetLimits(job_.lane->request.total) || !PlaceHold(state_, *hold_, attempt, *this) ||
        !MeetLimits(hold_->total) ||
        !std::ranges::all_of(hold_->nodes, [&](NodeId node) { return HasRoom(node); })) {
      for (Job* victim : victims_) state_.SetLeaving(*victim, false);
      ClearHeldTasks(state_, *hold_);
      return false;
    }
    std::ranges::reverse(victims_);
    for (Job* victim : victims_) {
      if (victims_.size() > 1 && TryKeepRunning(*victim)) continue;
      state_.Update(*victim, [&] { NoteEviction(*victim, state_.now); });
      state_.clearing.insert(victim->run->nodes.begin(), victim->run->nodes.end());
      plan.evictions.push_back({victim->id, job_.id});
    }
    Nominate(state_, job_, std::move(hold_));
    return true;
  }

  void Candidates(const Ask& ask, NodeIndex::Visit visit) {
    bool done = false;
    const auto offer = [&](NodeId node) { return done = done || visit(node); };
    if (several_tasks_ || !victims_.empty()) state_.nodes.FullestFirst(ask.need, nullptr, offer);
    for (const Job* victim : victims_) std::ranges::for_each(victim->run->nodes, offer);
    for (auto node = state_.clearing.begin(); !done && node != state_.clearing.end();) {
      if (!HasSurplus(*node)) {
        node = state_.clearing.erase(node);
      } else {
        offer(*node++);
      }
    }
    if (done) return;
    ForEachVictim(state_.shares.root(),
                  [&](const Job& victim) { return std::ranges::any_of(victim.run->nodes, offer); });
  }

  std::optional<EvictionCost> Evaluate(NodeId node, const Resources& need, const Match& match) {
    const std::vector<NodeUse::Occupant>& occupants = state_.use(node).occupants;
    std::vector<const Job*> candidates;
    for (const NodeUse::Occupant& occupant : occupants) {
      if (std::ranges::find(candidates, occupant.job) == candidates.end())
        candidates.push_back(occupant.job);
    }
    const Room soon = RoomSoon(state_, node);
    last_choice_ = Cheapest(std::move(candidates), [&](absl::Span<const Job* const> victims) {
      Room room = soon;
      for (const NodeUse::Occupant& occupant : occupants) {
        if (std::ranges::find(victims, occupant.job) != victims.end()) room.Release(occupant.grant);
      }
      access_.Restrict(node, room, hold_.get());
      return room.Fits(need, match);
    });
    return last_choice_ ? std::optional(last_choice_->cost) : std::nullopt;
  }

  std::vector<NodeId> Accept() {
    std::vector<NodeId> nodes;
    for (const Job* chosen : last_choice_->victims) {
      Job& victim = *victims_.emplace_back(&state_.claimants.job(chosen->id));
      state_.SetLeaving(victim, true);
      if (victim.run->nodes.size() > 1)
        nodes.insert(nodes.end(), victim.run->nodes.begin(), victim.run->nodes.end());
    }
    return nodes;
  }

  Room BestCase(NodeId node) {
    Room room = RoomSoon(state_, node);
    for (const NodeUse::Occupant& occupant : state_.use(node).occupants) {
      if (MayEvict(*occupant.job)) room.Release(occupant.grant);
    }
    access_.Restrict(node, room);
    return room;
  }

  bool HasVictim() {
    return ForEachVictim(state_.shares.root(), [](const Job& /*victim*/) { return true; });
  }

 private:
  using Enough = absl::FunctionRef<bool(absl::Span<const Job* const>)>;

  std::optional<Tier> MayEvict(const Job& victim, absl::Span<const Job* const> chosen = {}) const {
    if (state_.NeedsAsPeer(job_, victim)) return std::nullopt;
    return state_.entitlement.MayEvict(job_, victim, chosen);
  }

  bool ForEachVictim(const Branch& scope, absl::FunctionRef<bool(const Job&)> visit) {
    const auto eligible = [&](const Job& victim) { return MayEvict(victim) && visit(victim); };
    if (std::ranges::any_of(state_.running_spares,
                            [&](JobId id) { return eligible(state_.claimants.job(id)); }))
      return true;
    if (job_.spare) return false;
    if (job_.hold) {
      absl::btree_set<JobId>& borrowers = job_.hold->borrowers;
      absl::erase_if(borrowers, [&](JobId id) {
        const Job* borrower = state_.claimants.FindJob(id);
        return borrower == nullptr || !borrower->run;
      });
      if (std::ranges::any_of(borrowers,
                              [&](JobId id) { return eligible(state_.claimants.job(id)); }))
        return true;
    }
    return state_.entitlement.FindVictim(job_, scope, eligible);
  }

  EvictionCost AddVictim(EvictionCost cost, const Job& victim, const Tier& tier) const {
    const Job::Run& run = *victim.run;
    cost.tier = std::max(cost.tier, std::optional(tier));
    cost.slot_millis += run.used.slot_millis;
    cost.work_lost += run.used.DominantShare(state_.shares.total()) *
                      absl::ToDoubleSeconds(state_.now - run.saved);
    cost.cpu_millis += run.used.cpu_millis;
    ++cost.victims;
    return cost;
  }

  // Returns the cheapest subset of `candidates` that may be evicted and that `enough` accepts. The
  // search is branch and bound.
  std::optional<VictimSet> Cheapest(std::vector<const Job*> candidates, Enough enough) const {
    if (enough({})) return VictimSet();
    std::vector<std::pair<EvictionCost, const Job*>> by_cost;
    for (const Job* candidate : candidates) {
      if (const auto tier = MayEvict(*candidate))
        by_cost.emplace_back(AddVictim({}, *candidate, *tier), candidate);
    }
    std::ranges::sort(by_cost, {}, [](const auto& entry) {
      return std::pair(entry.first, -Raw(entry.second->id));
    });
    candidates.clear();
    for (const auto& entry : by_cost) candidates.push_back(entry.second);
    if (candidates.empty() || !enough(candidates)) return std::nullopt;

    std::optional<VictimSet> best;
    std::vector<const Job*> chosen;
    int steps = kMaxSearchSteps + static_cast<int>(candidates.size());
    const auto extend = [&](const auto& self, size_t first, const EvictionCost& cost) -> void {
      for (size_t next = first; next < candidates.size() && --steps > 0; ++next) {
        const std::optional<Tier> tier = MayEvict(*candidates[next], chosen);
        if (!tier) continue;
        const EvictionCost extended = AddVictim(cost, *candidates[next], *tier);
        if (best && extended >= best->cost) continue;
        chosen.push_back(candidates[next]);
        if (enough(chosen)) {
          best = {extended, chosen};
        } else {
          self(self, next + 1, extended);
        }
        chosen.pop_back();
      }
    };
    extend(extend, 0, {});
    return best;
  }

  // Chooses victims until `need` is within every cap. Returns false if there are too few.
  bool MeetLimits(const Resources& need) {
    while (const std::optional<Shares::Excess> excess = access_.Exceeds(need, /*soon=*/true)) {
      const bool by_user = excess->scope->kind == Branch::Kind::kAccount;
      std::vector<const Job*> candidates;
      int64_t found = 0;
      ForEachVictim(by_user ? *job_.claimant->group : *excess->scope, [&](const Job& victim) {
        const int64_t amount = victim.run->used.Of(excess->resource);
        if (amount > 0 && IsUnder(victim, *excess->scope) &&
            std::ranges::find(candidates, &victim) == candidates.end()) {
          candidates.push_back(&victim);
          found += amount;
        }
        return found >= excess->amount && candidates.size() >= kVictimsComparedUnderCap;
      });
      last_choice_ = Cheapest(std::move(candidates), [&](absl::Span<const Job* const> victims) {
        int64_t freed = 0;
        for (const Job* victim : victims) freed += victim->run->used.Of(excess->resource);
        return freed >= excess->amount;
      });
      if (!last_choice_) return false;
      Accept();
    }
    return true;
  }

  bool HasRoom(NodeId node) { return HasHeldRoom(state_, access_, *hold_, node); }

  // Whether the jobs that are leaving the node free more than has been nominated there.
  bool HasSurplus(NodeId node) {
    const NodeUse& use = state_.use(node);
    Resources surplus;
    for (const NodeUse::Occupant& occupant : use.occupants)
      surplus.Add(occupant.grant.used, occupant.job->leaving ? 1 : 0);
    for (const NodeUse::HeldTask& held_task : use.held_tasks)
      surplus.Add(held_task.need, held_task.hold->nominated ? -1 : 0);
    return surplus.slot_millis > 0 || surplus.cpu_millis > 0 || surplus.memory_bytes > 0 ||
           surplus.aux > 0;
  }

  // Lets a victim keep running if later choices have made its room unnecessary. Returns whether so.
  bool TryKeepRunning(Job& victim) {
    state_.SetLeaving(victim, false);
    const bool unnecessary =
        !access_.Exceeds(hold_->total, /*soon=*/true) &&
        std::ranges::all_of(victim.run->nodes, [&](NodeId node) { return HasRoom(node); });
    if (!unnecessary) state_.SetLeaving(victim, true);
    return unnecessary;
  }

  State& state_;
  Job& job_;
  Access access_;
  std::unique_ptr<Hold> hold_;
  bool several_tasks_ = false;
  std::vector<Job*> victims_;
  std::optional<VictimSet> last_choice_;
};

}  // namespace

bool Preempt(State& state, Job& job, Plan& plan) {
  if ((state.shares.root().evictable_branches.empty() && state.running_spares.empty()) ||
      !state.MayNominate(job) || !state.IsPossible(*job.lane, job.claimant->account) ||
      !Preemption(state, job).HasVictim()) {
    return false;
  }
  if (job.backoff_until > state.now) {
    state.wake_time = std::min(state.wake_time, job.backoff_until);
    return false;
  }
  return std::ranges::any_of(
      HoldAttempts(job.lane->request, state.options),
      [&](const HoldAttempt& attempt) { return Preemption(state, job).Try(attempt, plan); });
}

}  // namespace drover::scheduler
