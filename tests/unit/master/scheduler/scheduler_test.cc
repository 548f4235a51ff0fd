#include "master/scheduler/scheduler.h"

#include <catch2/catch.hpp>

#include <map>
#include <set>

#include "tests/simulation/dice.h"

namespace drover::scheduler {
namespace {

using Catch::Contains;

Demand Slots(int64_t slots, bool may_span = false) {
  return {{{.need = {.slots = slots}}}, may_span};
}

// A pool whose evicted jobs stop when told to, and then queue again.
class Pool {
 public:
  Pool(const Options& options, const std::vector<int64_t>& sizes) : scheduler(options) {
    for (size_t i = 0; i < sizes.size(); ++i)
      scheduler.SetNode(NodeId(i), {sizes[i], 8000, 8 << 20, 2}, 1, true);
  }

  // Without a claimant, the job is its own.
  JobId Submit(const Demand& demand, Claim claim = {}, bool preemptible = true, int claimant = 0) {
    const JobId id{std::ssize(jobs_) + 1};
    jobs_[id] = {claimant, demand};
    scheduler.AddJob(
        id, {ClaimantId{claimant != 0 ? -claimant : Raw(id)}, preemptible, demand.slots()}, claim);
    scheduler.Want(id, demand);
    return id;
  }
  void SubmitMany(int claimant, int count, Claim claim = {}, int slots = 1) {
    for (int i = 0; i < count; ++i) Submit(Slots(slots), claim, true, claimant);
  }

  void Pass() {
    const Plan plan = scheduler.Schedule();
    for (const Placement& placement : plan.placements) {
      running[placement.job] = placement.grants;
      started.push_back(placement.job);
    }
    for (const Eviction& eviction : plan.evictions) stopping.insert(eviction.victim);
    evictions += std::ssize(plan.evictions);
  }
  void Stop(JobId id) {
    Finish(id, /*for_good=*/false);
    scheduler.Want(id, jobs_.at(id).demand);
  }
  void Finish(JobId id, bool for_good = true) {
    for (const Grant& grant : running.at(id)) scheduler.Release(id, grant);
    running.erase(id);
    stopping.erase(id);
    if (for_good) scheduler.RemoveJob(id);
  }
  // Until nothing is stopping. Churn would never get there.
  void Settle() {
    Pass();
    for (int round = 0; !stopping.empty(); ++round) {
      REQUIRE(round < 1000);
      Stop(*stopping.begin());
      Pass();
    }
  }

  int64_t Held(int claimant) const {
    int64_t slots = 0;
    for (const auto& [id, grants] : running)
      slots += jobs_.at(id).claimant == claimant ? jobs_.at(id).demand.slots() : 0;
    return slots;
  }
  // Node and number of slots, for each task.
  std::multimap<int64_t, int64_t> Where(JobId id) const {
    std::multimap<int64_t, int64_t> places;
    for (const Grant& grant : running.at(id))
      places.emplace(Raw(grant.node), std::ssize(grant.slots));
    return places;
  }

  Scheduler scheduler;
  std::map<JobId, std::vector<Grant>> running;
  std::set<JobId> stopping;
  std::vector<JobId> started;
  int64_t evictions = 0;

 private:
  struct Entry {
    int claimant;
    Demand demand;
  };
  std::map<JobId, Entry> jobs_;
};

using Places = std::multimap<int64_t, int64_t>;
constexpr Options kPriority = {.policy = Policy::kPriority};
constexpr Options kPreempting = {.policy = Policy::kPriority, .priority_preemption = true};

TEST_CASE("fair share divides by weight, whoever came first") {
  Pool pool({}, {4, 4, 4});
  pool.SubmitMany(1, 20);
  pool.Settle();
  CHECK(pool.Held(1) == 12);

  pool.SubmitMany(2, 20, {.weight = 3});
  pool.Settle();
  CHECK(std::pair(pool.Held(1), pool.Held(2)) == std::pair<int64_t, int64_t>(3, 9));
  CHECK(pool.evictions == 9);
}

TEST_CASE("fair share gives what one claimant cannot use to the others") {
  Pool pool({}, {12});
  pool.SubmitMany(1, 20);
  pool.Settle();
  pool.SubmitMany(2, 1);
  pool.SubmitMany(3, 20, {.max_slots = 3});
  pool.Settle();
  CHECK(std::vector{pool.Held(1), pool.Held(2), pool.Held(3)} == std::vector<int64_t>{8, 1, 3});
  CHECK_THAT(pool.scheduler.Explain(JobId{41}), Contains("max_slots is 3"));
}

TEST_CASE("more claimants than slots cause no churn, and each gets its turn") {
  Pool pool({}, {2});
  for (int claimant = 1; claimant <= 5; ++claimant) {
    pool.SubmitMany(claimant, 4);
    pool.Settle();
  }
  CHECK(pool.evictions == 1);  // The first claimant had both slots.
  std::set<int> served;
  for (int round = 0; round < 5; ++round) {
    pool.Finish(pool.started.back());
    pool.Settle();
    served.insert(static_cast<int>(Raw(pool.started.back()) - 1) / 4);
  }
  CHECK(served.size() >= 4);
  CHECK(pool.evictions == 1);
}

TEST_CASE("a job that grew is not evicted for one that it would then overtake") {
  Pool pool({}, {4});
  const JobId elastic = pool.Submit(Slots(1));
  pool.Settle();
  pool.scheduler.Want(elastic, Slots(1));
  pool.Settle();
  pool.Submit(Slots(4), {.weight = 3});
  pool.Pass();
  CHECK(pool.evictions == 0);
}

TEST_CASE("a job that is not preemptible is never evicted") {
  Pool pool(GENERATE(Options{}, kPreempting), {4});
  pool.Submit(Slots(4), {.priority = 99}, /*preemptible=*/false);
  pool.Settle();
  const JobId urgent = pool.Submit(Slots(1), {.priority = 1, .weight = 100});
  pool.Settle();
  CHECK(pool.evictions == 0);
  CHECK(pool.scheduler.Explain(urgent) == "0 of 1 agents fit: 1 without a free slot");
}

TEST_CASE("priority starts the most urgent first, and preempts only if asked") {
  const bool preempts = GENERATE(false, true);
  Pool pool(preempts ? kPreempting : kPriority, {1});
  const JobId low = pool.Submit(Slots(1), {.priority = 80});
  pool.Settle();
  const JobId middle = pool.Submit(Slots(1), {.priority = 42});
  const JobId high = pool.Submit(Slots(1), {.priority = 1});
  pool.Settle();
  while (!pool.running.empty()) {
    pool.Finish(pool.running.begin()->first);
    pool.Settle();
  }
  CHECK(pool.started ==
        (preempts ? std::vector{low, high, middle, low} : std::vector{low, high, middle}));
}

TEST_CASE("less urgent jobs do not take the room that an urgent one waits for") {
  Pool pool(kPriority, {4});
  pool.Submit(Slots(2));
  pool.Submit(Slots(5), {.priority = 1});  // Could never run, and so blocks nobody.
  pool.Settle();
  const JobId big = pool.Submit(Slots(4), {.priority = 10});
  const JobId small = pool.Submit(Slots(1), {.priority = 50});
  pool.Settle();
  CHECK(pool.running.size() == 1);
  CHECK_THAT(pool.scheduler.Explain(small), Contains("job/3 is more urgent"));

  pool.scheduler.SetClaim(ClaimantId{Raw(big)}, {.priority = 60});
  pool.Settle();
  CHECK(pool.running.contains(small));
}

TEST_CASE("preemption takes only the victims it needs, and their room is held") {
  Pool pool(kPreempting, {2, 2});
  for (const int priority : {90, 70, 80, 20}) {
    pool.Submit(Slots(1), {.priority = priority});
    pool.Settle();
  }
  const JobId urgent = pool.Submit(Slots(2), {.priority = 30});
  pool.Pass();
  // Job 3 is less urgent than job 2, but its neighbour cannot be evicted.
  REQUIRE(pool.stopping == std::set{JobId{1}, JobId{2}});

  pool.Stop(JobId{1});
  pool.Pass();
  CHECK_FALSE(pool.running.contains(JobId{1}));
  CHECK_THAT(pool.scheduler.Explain(urgent), Contains("room is reserved for it"));
  CHECK_THAT(pool.scheduler.Explain(JobId{1}), Contains("reserved for jobs ahead"));
  pool.Stop(JobId{2});
  pool.Pass();
  CHECK(pool.Where(urgent) == Places{{0, 2}});
}

TEST_CASE("round robin gives turns in order of arrival, and never preempts") {
  Pool pool({.policy = Policy::kRoundRobin}, {1});
  pool.SubmitMany(1, 3);
  pool.SubmitMany(2, 2, {.priority = 1, .weight = 9});
  pool.Submit(Slots(1));
  for (pool.Settle(); !pool.running.empty(); pool.Settle())
    pool.Finish(pool.running.begin()->first);
  CHECK(pool.started == std::vector{JobId{1}, JobId{4}, JobId{6}, JobId{2}, JobId{5}, JobId{3}});
}

TEST_CASE("best fit fills a node, and worst fit spreads") {
  const Fitting fitting = GENERATE(Fitting::kBest, Fitting::kWorst);
  Pool pool({.fitting = fitting}, {4, 4});
  pool.SubmitMany(1, 2);
  pool.Settle();
  CHECK((pool.Where(JobId{1}) == pool.Where(JobId{2})) == (fitting == Fitting::kBest));
}

TEST_CASE("CPUs, memory and tasks without slots are counted") {
  const auto [need, cause] = GENERATE(table<Resources, std::string>({
      {{.slots = 1, .cpu_millis = 3000}, "fewer than 3 free CPUs"},
      {{.slots = 1, .memory_bytes = 3 << 20}, "less than 3 MiB of free memory"},
      {{.aux = 1}, "at max_aux_containers_per_agent"},
  }));
  Pool pool({}, {8});
  for (int i = 0; i < 3; ++i) pool.Submit({{{.need = need}}});
  pool.Settle();
  CHECK(pool.running.size() == 2);
  CHECK_THAT(pool.scheduler.Explain(JobId{3}), Contains(cause));
}

TEST_CASE("a job larger than one agent takes whole, equal agents") {
  Pool pool({}, {4, 2, 4, 2, 2});
  const JobId eight = pool.Submit(Slots(8, true), {}, false);
  const JobId six = pool.Submit(Slots(6, true), {}, false);
  pool.Settle();
  CHECK(pool.Where(eight) == Places{{0, 4}, {2, 4}});
  CHECK(pool.Where(six) == Places{{1, 2}, {3, 2}, {4, 2}});
  CHECK(pool.scheduler.NeverFits(Slots(8)) == "0 of 5 agents fit: 5 with fewer than 8 slots");
}

TEST_CASE("unequal parts need allow_heterogeneous_fits") {
  Pool strict({}, {10, 10, 10});
  CHECK_THAT(strict.scheduler.NeverFits(Slots(12, true)).value_or(""),
             Contains("a multiple of 10 up to 30") && Contains("allow_heterogeneous_fits"));

  Pool loose({.heterogeneous_fits = true}, {10, 10, 10});
  const JobId job = loose.Submit(Slots(12, true));
  loose.Settle();
  CHECK(loose.Where(job) == Places{{2, 10}, {1, 2}});
}

TEST_CASE("a gang that does not fit whole holds nothing") {
  Pool pool({.policy = Policy::kRoundRobin}, {2, 2});
  pool.Submit(Slots(1));
  const JobId gang = pool.Submit({{{.need = {.slots = 2}, .count = 2}}});
  const JobId later = pool.Submit(Slots(2));
  pool.Settle();
  CHECK_FALSE(pool.running.contains(gang));
  CHECK(pool.running.contains(later));
}

TEST_CASE("random pools always come to rest, with no slot given twice") {
  for (uint64_t seed = 1; seed <= 300; ++seed) {
    test::Dice dice(seed);
    Pool pool({.policy = Policy(seed % 2),
               .fitting = Fitting(dice.Below(2)),
               .priority_preemption = true},
              {1 + dice.Below(8), 1 + dice.Below(8), 1 + dice.Below(8)});
    for (int claimant = 1; claimant <= 8; ++claimant) {
      pool.SubmitMany(claimant, 1 + dice.Below(6), {1 + dice.Below(4), 0.5 * (1 + dice.Below(6))},
                      1 + dice.Below(4));
      pool.Settle();
    }
    // A pass that is forced finds nothing more to do.
    const auto before = std::pair(pool.evictions, pool.started.size());
    pool.scheduler.SetClaim(ClaimantId{999}, {});
    pool.Settle();
    std::multiset<std::pair<NodeId, int>> slots;
    for (const auto& [id, grants] : pool.running) {
      for (const int slot : grants[0].slots) slots.emplace(grants[0].node, slot);
    }
    CAPTURE(seed);
    REQUIRE(before == std::pair(pool.evictions, pool.started.size()));
    REQUIRE(std::adjacent_find(slots.begin(), slots.end()) == slots.end());
  }
}

}  // namespace
}  // namespace drover::scheduler
