#include "master/scheduler/advice.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <climits>
#include <numeric>
#include <utility>

#include "common/base/text.h"
#include "common/base/time.h"
#include "master/scheduler/fit.h"
#include "master/scheduler/holds.h"
#include "master/scheduler/queue_order.h"
#include "master/scheduler/reservation.h"

namespace drover::scheduler {
namespace {

constexpr size_t kMaxRivals = 1000;

class Adviser {
 public:
  Adviser(State& state, Job& job) : state_(state), job_(job), request_(job.lane->request) {}

  Advice Run() && {
    Access access(state_, job_);
    access.AllowBorrowing();
    if (const std::optional<Shares::Excess> excess =
            access.Exceeds(request_.total, /*soon=*/false)) {
      AdviseOnCap(*excess);
    } else {
      AdviseOnRoom();
    }
    if (!job_.nominated()) TrySmaller();
    return std::move(advice_);
  }

 private:
  void AddBlockers(std::vector<const Job*> jobs) {
    std::ranges::sort(jobs, {},
                      [](const Job* job) { return std::pair(-job->slot_millis, job->id); });
    jobs.erase(std::unique(jobs.begin(), jobs.end()), jobs.end());
    for (const Job* job : jobs) {
      if (job != &job_) advice_.blockers.push_back(job->id);
    }
  }

  void AdviseOnCap(const Shares::Excess& excess) {
    std::vector<const Job*> jobs;
    for (const NodeUse& use : state_.uses) {
      for (const NodeUse::Occupant& task : use.occupants) {
        if (IsUnder(*task.job, *excess.scope) && task.grant.used.Of(excess.resource) > 0)
          jobs.push_back(task.job);
      }
    }
    for (const Hold* hold : excess.scope->cap_holds) jobs.push_back(hold->job);
    AddBlockers(std::move(jobs));
    if (excess.scope != &state_.shares.root()) {
      advice_.remedies.push_back(absl::StrCat(
          "a cap of ", Describe(excess.resource, excess.limit + excess.amount), " for ",
          excess.scope->kind == Branch::Kind::kAccount ? "user " : "queue ", excess.scope->name));
    }
  }

  void AdviseOnRoom() {
    std::vector<const Job*> jobs = AwaitedJobs(state_, job_);
    // The room is there, but is held for others.
    const auto all_room = [&](NodeId node) -> const Room& { return state_.nodes.at(node).room; };
    for (const Grant& grant : FitNow(state_, request_, all_room)) {
      for (const NodeUse::HeldTask& held : state_.use(grant.node).held_tasks) {
        if (held.hold->job == &job_) continue;
        jobs.push_back(held.hold->job);
        if (!held.hold->nominated) {
          backfill_end_ = std::min(backfill_end_.value_or(absl::InfiniteFuture()),
                                   ExpectedStart(state_, *held.hold));
        }
      }
    }
    AddRepellingPeers(jobs);
    AddBlockers(jobs);
    if (job_.nominated()) return;
    TryBackfill();
    TryWithoutPlacement();
    if (!WaitsInVain(state_, job_)) return TryUrgency(jobs);
    for (const Constraint& constraint : request_.constraints) {
      if (constraint.kind == Constraint::Kind::kAffinity && constraint.weight == 0 &&
          constraint.selector && constraint.peers.empty() &&
          state_.TasksSelectedBy(constraint).empty()) {
        advice_.remedies.emplace_back("a running job with the labels that its affinity selects");
        return;
      }
    }
    if (std::ranges::any_of(state_.nodes.ids(),
                            [&](NodeId id) { return !state_.nodes.at(id).online; }))
      advice_.remedies.emplace_back("the return of agents that are out (see drover list agents)");
  }

  void AddRepellingPeers(std::vector<const Job*>& jobs) const {
    for (const Constraint& constraint : request_.constraints) {
      if (constraint.kind != Constraint::Kind::kAntiAffinity || constraint.weight > 0) continue;
      for (const NodeUse::Occupant* task : state_.TasksSelectedBy(constraint))
        jobs.push_back(task->job);
    }
  }

  bool WouldStart(const Demand& demand) {
    const Request request = state_.matches.Resolve(demand, job_.patient);
    Access access(state_, job_);
    access.AllowBorrowing();
    return !access.Exceeds(request.total, /*soon=*/false) &&
           !FitNow(state_, request, [&](NodeId node) -> const Room& {
              return access(node);
            }).empty();
  }

  void TryBackfill() {
    if (!backfill_end_) return;
    if (*backfill_end_ != absl::InfiniteFuture() &&
        *backfill_end_ - state_.now > absl::Minutes(2)) {
      advice_.remedies.push_back("a time limit that, with its grace period, is under " +
                                 RoughDuration(*backfill_end_ - state_.now));
    }
    if (state_.options.preempts() && !job_.preemptible)
      advice_.remedies.emplace_back("being preemptible, so that it may borrow reserved room");
  }

  void TryWithoutPlacement() {
    const Demand& asked = job_.lane->key->demand;
    Demand demand = asked;
    if (!demand.constraints.empty()) {
      demand.constraints.clear();
      if (WouldStart(demand)) {
        advice_.remedies.emplace_back("dropping its topology, affinity or spread");
        return;
      }
      demand = asked;
    }
    for (TaskShape& shape : demand.shapes) shape.selector.models.clear();
    if (demand != asked && WouldStart(demand))
      advice_.remedies.emplace_back("accepting any GPU model");
  }

  // Finds the most slots, or else the most tasks, with which a job of one role would start now.
  void TrySmaller() {
    Demand demand = job_.lane->key->demand;
    if (demand.shapes.size() > 1 || job_.run) return;
    TaskShape& shape = demand.shapes.front();
    const bool gang = shape.count > 1;
    int64_t fits = 0;
    for (int64_t too_many = gang ? shape.count : shape.need.slot_millis / kWholeSlot;
         too_many - fits > 1;) {
      const int64_t middle = std::midpoint(fits, too_many);
      if (gang) shape.count = static_cast<int>(middle);
      if (!gang) shape.need.slot_millis = middle * kWholeSlot;
      (WouldStart(demand) ? fits : too_many) = middle;
    }
    if (fits == 0) return;
    advice_.remedies.insert(
        advice_.remedies.begin(),
        "asking for " + (gang ? Count(fits, "task") : Describe(kSlots, fits * kWholeSlot)));
  }

  void TryUrgency(const std::vector<const Job*>& blockers) {
    const PolicyRules& rules = state_.options.rules();
    const std::optional<std::vector<const Job*>> ahead = JobsAhead(state_, job_, kMaxRivals);
    const auto in_same_queue = [&](const Job* other) {
      const Branch& group = *job_.claimant->group;
      return other->claimant != job_.claimant &&
             IsUnder(*other, group.kind == Branch::Kind::kUser ? *group.parent : group);
    };
    std::vector<const Job*> rivals = ahead.value_or(std::vector<const Job*>());
    std::erase_if(rivals, std::not_fn(in_same_queue));
    if (rules.by_cost && !job_.preemptible && (!ahead || !rivals.empty())) {
      const absl::Duration expected =
          state_.run_times.Mean(*job_.claimant->history, job_.slot_millis);
      if (expected < job_.time_limit)
        advice_.remedies.push_back("a time limit below the " + RoughDuration(expected) +
                                   " that it is expected to run");
      if (!backfill_end_) advice_.remedies.emplace_back("being preemptible");
    }
    if (rules.by_share && std::ranges::any_of(rivals, [&](const Job* other) {
          return other->claimant->group == job_.claimant->group;
        }))
      advice_.remedies.emplace_back("moving it to the front of its queue");
    if (!rules.by_priority) return;
    std::ranges::copy_if(blockers, std::back_inserter(rivals), [&](const Job* other) {
      return other->preemptible && in_same_queue(other);
    });
    int most_urgent = INT_MAX;
    for (const Job* other : rivals)
      most_urgent = std::min(most_urgent, other->claimant->settings.priority);
    if (most_urgent > 1 && most_urgent <= job_.claimant->settings.priority)
      advice_.remedies.push_back(absl::StrCat("a priority below ", most_urgent));
  }

  State& state_;
  Job& job_;
  const Request& request_;
  Advice advice_;
  // Set if only reservations keep the job from free room: when the first of them needs it.
  std::optional<absl::Time> backfill_end_;
};

}  // namespace

Advice AdviseOn(State& state, Job& job) {
  if (job.lane == nullptr || !state.IsPossible(*job.lane, job.claimant->account) ||
      (!job.nominated() && !WithinMaxSlots(*job.claimant, job.lane->request.total)))
    return {};
  return Adviser(state, job).Run();
}

}  // namespace drover::scheduler
