// The order among users, against the formulas of docs/operating/scheduling.md worked out from a
// whole history.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <set>
#include <string>
#include <vector>

#include "tests/scheduler/random_pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

constexpr int kPoolSlots = 8;

// Follows a Pool of one node, one queue and no experiments.
class ReferenceOrder {
 public:
  explicit ReferenceOrder(Pool& pool) : pool_(pool) {}

  void Wait(absl::Duration time) {
    const double kept = std::exp2(-absl::ToDoubleHours(time) / 24);
    for (auto& [user, past] : past_)
      past = kept * past + (1 - kept) * pool_.SlotsOfUser(user) / kPoolSlots;
    pool_.Wait(time);
  }

  void Submit(const Work& work) {
    past_.try_emplace(work.user);
    pool_.Submit(work);
  }

  void Finish(JobId id) {
    if (const double seconds = SecondsRun(id); seconds > 0) {
      Finished job = {pool_.jobs.at(id).user, SlotsOf(id),
                      1.5 * std::exp2(std::floor(std::log2(seconds)))};
      const auto is_alike = [&](const Finished& other) {
        return other.user == job.user && other.slots == job.slots;
      };
      if (std::ranges::any_of(finished_, is_alike))
        job.weight = std::min(seconds / std::min(Mean(is_alike, 0, 0) / 2, 600.0), 1.0);
      for (Finished& other : finished_)
        other.weight *= is_alike(other) ? std::pow(0.98, job.weight) : 1;
      finished_.push_back(job);
    }
    pool_.Finish(id);
  }

  // To be called before each pass.
  void NoteLevels() {
    slots_.clear();
    for (const auto& [id, work] : pool_.jobs) slots_[work.user] = pool_.SlotsOfUser(work.user);
    mean_level_ = 0;
    for (const auto& [user, slots] : slots_)
      mean_level_ += LevelOf(user) / static_cast<double>(slots_.size());
  }

  void NoteStart(JobId id) { slots_[pool_.jobs.at(id).user] += SlotsOf(id); }

  double SlotsOf(JobId id) const {
    return static_cast<double>(TotalOf(pool_.jobs.at(id).demand).slot_millis) / kWholeSlot;
  }
  bool IsOverdue(JobId id) const { return HoursWaited(id) >= 5 * 24; }

  // A user competes with their next job, so one behind it gains nothing yet by being overdue.
  bool IsOverdueBehindOther(JobId id, const std::set<JobId>& waiting) const {
    return IsOverdue(id) && std::ranges::any_of(waiting, [&](JobId other) {
             return pool_.jobs.at(other).user == pool_.jobs.at(id).user &&
                    JobTerm(other) < JobTerm(id) && !IsOverdue(other);
           });
  }
  std::set<JobId> Waiting() const {
    std::set<JobId> waiting;
    for (const auto& [id, work] : pool_.jobs) {
      if (!pool_.Runs(id)) waiting.insert(id);
    }
    return waiting;
  }

  // What the job is ordered by among other users' jobs, and among its own user's.
  double UserTerm(JobId id) const {
    const double level = LevelOf(pool_.jobs.at(id).user);
    const double counted = IsOverdue(id) ? std::min(level, mean_level_) : level;
    return by_cost() ? 0.1 * counted * kPoolSlots * 86400 / std::numbers::ln2 : counted;
  }
  double JobTerm(JobId id) const {
    if (!by_cost()) return 0;
    const Work& work = pool_.jobs.at(id);
    const double expected = work.preemptible ? 300
                                             : std::min(MeanSeconds(work.user, SlotsOf(id)),
                                                        absl::ToDoubleSeconds(work.time_limit));
    return SlotsOf(id) * (SecondsRun(id) + expected) * std::exp2(-HoursWaited(id) / 30);
  }
  double RunningTerm(JobId id) const {
    return std::exp2(std::floor(std::log2(SlotsOf(id) * (SecondsRun(id) + 300))) -
                     HoursWaited(id) / 30);
  }

  // Whether the cost rule lets `id` evict `victim`, with `margin` to spare.
  bool MayEvict(JobId id, JobId victim, double margin) const {
    const bool same_user = pool_.jobs.at(id).user == pool_.jobs.at(victim).user;
    return RunningTerm(victim) + (same_user ? 0 : UserTerm(victim)) >
           margin * (2 * JobTerm(id) + (same_user ? 0 : UserTerm(id)));
  }

 private:
  struct Finished {
    std::string user;
    double slots;
    double seconds;
    double weight = 1;
  };

  bool by_cost() const { return pool_.options.rules().by_cost; }

  double LevelOf(const std::string& user) const {
    return by_cost() ? past_.at(user) : slots_.at(user) / kPoolSlots + 3 * past_.at(user);
  }

  double SecondsRun(JobId id) const {
    const Pool::Times& times = pool_.times.at(id);
    return absl::ToDoubleSeconds(
        times.run + (pool_.Runs(id) ? pool_.now - times.started : absl::ZeroDuration()));
  }
  double HoursWaited(JobId id) const {
    return absl::ToDoubleHours(pool_.now - pool_.times.at(id).submitted) - SecondsRun(id) / 3600;
  }

  double Mean(const std::function<bool(const Finished&)>& counts, double prior,
              double prior_weight) const {
    double sum = prior * prior_weight;
    double weights = prior_weight;
    for (const Finished& job : finished_) {
      sum += counts(job) ? job.weight * job.seconds : 0;
      weights += counts(job) ? job.weight : 0;
    }
    return sum / weights;
  }

  double MeanSeconds(const std::string& user, double slots) const {
    const double of_pool = Mean([](const Finished& /*job*/) { return true; }, 1.5 * 2048, 0.5);
    const double of_user =
        Mean([&](const Finished& job) { return job.user == user; }, of_pool, 0.5);
    return Mean([&](const Finished& job) { return job.user == user && job.slots == slots; },
                of_user, 0.5);
  }

  Pool& pool_;
  std::map<std::string, double> past_;
  std::map<std::string, double> slots_;
  double mean_level_ = 0;
  std::vector<Finished> finished_;
};

void ApplyRandomChanges(test::Dice& dice, Pool& pool, ReferenceOrder& reference, int most_slots,
                        bool preemptible) {
  constexpr std::array kUsers = {"ann", "ann", "bob", "cho"};
  // Every step is long enough for the scheduler to bring all that ages up to date.
  reference.Wait(absl::Minutes(5 << dice.Below(10)) + absl::Seconds(dice.Below(60)));
  for (int left = dice.Below(3); left > 0 && !pool.running.empty(); --left)
    reference.Finish(dice.Pick(pool.running).first);
  for (int left = dice.Below(4); left > 0; --left) {
    reference.Submit(
        {.demand = Slots(1 + dice.Below(most_slots)),
         .preemptible = preemptible,
         .user = dice.Pick(kUsers),
         .time_limit = dice.OneIn(4) ? absl::Hours(1 + dice.Below(9)) : absl::InfiniteDuration()});
  }
  reference.NoteLevels();
}

TEST_CASE("the job that starts is the first by its user's usage, its cost and its wait") {
  const Policy policy = GENERATE(Policy::kFairShare, Policy::kShortestFirst);
  int64_t overdue = 0;
  for (int seed = 1; seed <= Seeds(100); ++seed) {
    test::Dice dice(seed);
    Pool pool({.policy = policy, .reservations = 0}, {kPoolSlots});
    ReferenceOrder reference(pool);
    for (int step = 0; step < 60; ++step) {
      CAPTURE(policy, seed, step);
      ApplyRandomChanges(dice, pool, reference, 2, /*preemptible=*/false);
      std::set<JobId> waiting = reference.Waiting();
      auto free = static_cast<double>(pool.FreeOn(NodeId{0}).second.slot_millis) / kWholeSlot;
      for (const Placement& placement : pool.Pass().placements) {
        // Each user's next job is their cheapest that fits, and among equals their oldest.
        std::map<std::string, JobId> next;
        for (const JobId id : waiting) {
          if (reference.SlotsOf(id) > free) continue;
          JobId& best = next.try_emplace(pool.jobs.at(id).user, id).first->second;
          if (reference.JobTerm(id) < reference.JobTerm(best) * (1 - 1e-6)) best = id;
        }
        const JobId id = placement.job;
        const JobId own = next.at(pool.jobs.at(id).user);
        REQUIRE((own == id || (policy == Policy::kShortestFirst &&
                               reference.JobTerm(id) == Approx(reference.JobTerm(own)))));
        for (const auto& [user, other] : next) {
          if (reference.IsOverdueBehindOther(other, waiting)) continue;
          REQUIRE(reference.UserTerm(id) + reference.JobTerm(id) <=
                  (reference.UserTerm(other) + reference.JobTerm(other)) * (1 + 1e-4));
        }
        overdue += reference.IsOverdue(id) ? 1 : 0;
        reference.NoteStart(id);
        free -= reference.SlotsOf(id);
        waiting.erase(id);
      }
    }
  }
  CHECK(overdue > 100);
}

TEST_CASE("under shortest_first, exactly the jobs that cost twice as much are preempted") {
  int64_t evictions = 0;
  for (int seed = 1; seed <= Seeds(100); ++seed) {
    test::Dice dice(seed);
    Pool pool({.policy = Policy::kShortestFirst, .reservations = 0}, {kPoolSlots});
    ReferenceOrder reference(pool);
    for (int step = 0; step < 60; ++step) {
      CAPTURE(seed, step);
      ApplyRandomChanges(dice, pool, reference, 1, /*preemptible=*/true);
      for (const Eviction& eviction : pool.Pass().evictions)
        REQUIRE(reference.MayEvict(eviction.beneficiary, eviction.victim, 1 - 1e-4));
      pool.Settle();
      const std::set<JobId> waiting = reference.Waiting();
      for (const JobId id : waiting) {
        const bool behind_resting_job = std::ranges::any_of(waiting, [&](JobId other) {
          return pool.jobs.at(other).user == pool.jobs.at(id).user &&
                 reference.JobTerm(other) <= reference.JobTerm(id) &&
                 pool.Why(other).find("preempts nobody") != std::string::npos;
        });
        if (behind_resting_job || reference.IsOverdueBehindOther(id, waiting)) continue;
        for (const auto& [victim, grants] : pool.running)
          REQUIRE(!reference.MayEvict(id, victim, 1 + 1e-4));
      }
    }
    evictions += pool.evictions;
  }
  CHECK(evictions > 1000);
}

}  // namespace
}  // namespace drover::scheduler
