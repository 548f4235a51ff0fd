// What holds in every pool. Pool itself checks each plan for oversubscription and partial gangs.

#include <absl/time/time.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "tests/scheduler/random_pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

// How many tasks of a shape the free room could take, by the pool's own record.
int64_t RoomFor(const Pool& pool, const TaskShape& shape) {
  int64_t tasks = 0;
  for (const auto& [id, node] : pool.nodes) {
    if (node.status != NodeSpec::Status::kOnline ||
        ApplySelector(shape.selector, node).mismatch != Mismatch::kNone)
      continue;
    auto [slots, rest] = pool.FreeOn(id);
    const int64_t per_slot = std::clamp<int64_t>(shape.need.slot_millis, 1, kWholeSlot);
    int64_t parts = 0;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      parts += !node.slots[slot].closed && shape.selector.Accepts(node.slots[slot])
                   ? slots[slot] / per_slot
                   : 0;
    }
    for (; rest.Covers(shape.need) && (parts -= shape.need.slot_millis / per_slot) >= 0;
         rest.Add(shape.need, -1))
      ++tasks;
  }
  return tasks;
}

// Waiting jobs that are within their limits and have free room. Fitting is exact only for tasks of
// one shape and without constraints, so the others are left out.
std::vector<JobId> JobsWithRoom(const Pool& pool) {
  std::vector<JobId> found;
  std::set<int> experiments;
  for (const auto& [id, work] : pool.jobs) {
    if (pool.Runs(id) || (work.experiment != 0 && !experiments.insert(work.experiment).second))
      continue;
    const Resources total = TotalOf(work.demand);
    const double slots = static_cast<double>(total.slot_millis) / kWholeSlot;
    if (work.demand.shapes.size() == 1 && work.demand.constraints.empty() &&
        pool.WithinCaps(work, total) &&
        (work.experiment == 0 || pool.SlotsOfExperiment(work.experiment) + slots <
                                     static_cast<double>(work.max_slots) + 1e-6) &&
        RoomFor(pool, work.demand.shapes[0]) >= work.demand.shapes[0].count) {
      found.push_back(id);
    }
  }
  return found;
}

void ApplyRandomEvent(test::Dice& dice, Pool& pool) {
  const int kind = dice.Below(20);
  if (kind < 9 || pool.jobs.empty()) {
    pool.Submit(RandomWork(dice, pool));
  } else if (kind < 14) {
    pool.Finish(pool.running.empty() || kind == 9 ? dice.Pick(pool.jobs).first
                                                  : dice.Pick(pool.running).first);
  } else if (kind < 17) {
    pool.Wait(absl::Minutes(dice.Below(30)));
  } else if (kind < 19) {
    auto [id, node] = dice.Pick(pool.nodes);
    node.status = dice.OneIn(3) ? NodeSpec::Status::kDisconnected : NodeSpec::Status::kOnline;
    dice.Pick(node.slots).closed = dice.OneIn(3);
    pool.Set(id, node);
  } else {
    auto [name, queue] = dice.Pick(pool.queues);
    queue.quota.weight = 1 + dice.Below(3);
    pool.SetQueue(name, queue.quota, queue.parent);
  }
}

TEST_CASE(
    "whatever happens while victims are stopping, plans are sound and the pool comes to rest") {
  int64_t evictions = 0;
  for (int seed = 1; seed <= Seeds(300); ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    const auto pool = RandomPool(dice, RandomOptions(dice), /*guarantees=*/true);
    for (int step = 0; step < 150; ++step) {
      ApplyRandomEvent(dice, *pool);
      if (!pool->stopping.empty() && dice.OneIn(3)) pool->Stop(dice.Pick(pool->stopping));
      if (!dice.OneIn(4)) pool->Pass();
    }
    pool->Settle();
    for (const auto& [id, work] : pool->jobs) {
      if (!pool->Runs(id))
        REQUIRE_THAT(pool->Why(id),
                     !ContainsSubstring("about to") && !ContainsSubstring("are stopping"));
    }
    evictions += pool->evictions;
  }
  CHECK(evictions > 300);
}

TEST_CASE("whoever evicts or is moved starts, and no room is idle that a job may use") {
  int64_t kept_out = 0;
  int64_t moves = 0;
  for (int seed = 1; seed <= Seeds(300); ++seed) {
    test::Dice dice(seed);
    Options options = RandomOptions(dice);
    if (seed % 3 == 0) options.reservations = 0;
    const bool may_always_borrow =
        options.preempts() && options.min_run_time == absl::ZeroDuration();
    const auto pool = RandomPool(dice, options, /*guarantees=*/false);
    for (int step = 0; step < 100; ++step) {
      CAPTURE(seed, step);
      ApplyRandomEvent(dice, *pool);
      const auto before = std::ssize(pool->started);
      const Plan plan = pool->Pass();
      pool->Settle();
      for (const Eviction& eviction : plan.evictions) {
        CAPTURE(eviction.beneficiary, eviction.moved, pool->Why(eviction.beneficiary));
        REQUIRE(std::count(pool->started.begin() + before, pool->started.end(),
                           eviction.beneficiary) > 0);
        if (!eviction.moved) continue;
        CAPTURE(pool->Why(eviction.victim));
        REQUIRE(std::count(pool->started.begin() + before, pool->started.end(), eviction.victim) >
                0);
        ++moves;
      }
      for (const JobId id : JobsWithRoom(*pool)) {
        CAPTURE(id, pool->Why(id));
        REQUIRE(
            (options.reservations > 0 && !(may_always_borrow && pool->jobs.at(id).preemptible)));
        REQUIRE_THAT(pool->Why(id), ContainsSubstring("reserved for job/"));
        ++kept_out;
      }
    }
  }
  CHECK(kept_out > 0);
  CHECK(moves > 10);
}

TEST_CASE("no job starves behind an endless stream of equals") {
  constexpr int kLongestRun = 20;
  int64_t longest_wait = 0;
  for (int seed = 1; seed <= Seeds(150); ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    const auto pool = RandomPool(dice, RandomOptions(dice), /*guarantees=*/false);
    // What other queues deserve is theirs for as long as they use it.
    for (auto [name, queue] : pool->queues) {
      queue.quota.deserved.clear();
      pool->SetQueue(name, queue.quota, queue.parent);
    }
    const Work wanted = RandomWork(dice, *pool);
    if (pool->scheduler.NeverFits(wanted.demand, wanted.queue, wanted.user) ||
        TotalOf(wanted.demand).slot_millis > wanted.max_slots * kWholeSlot)
      continue;
    std::map<JobId, int> steps_left;
    const auto tick = [&] {
      // Among users, seniority takes days.
      pool->Wait(absl::Minutes(pool->options.share_by_user ? 15 : 1));
      for (const auto& [id, grants] : std::map(pool->running)) {
        if (--steps_left[id] == 0) pool->Finish(id);
      }
      // Competing jobs come from every queue and user, and some always wait.
      while (pool->jobs.size() < pool->running.size() + 8) {
        const JobId id = pool->Submit({.demand = Slots(dice.OneIn(4) ? 0.5 : 1),
                                       .priority = wanted.priority,
                                       .weight = wanted.weight,
                                       .preemptible = dice.OneIn(2),
                                       .queue = dice.Pick(pool->queues).first,
                                       .user = dice.OneIn(2) ? "ann" : "bob"});
        steps_left[id] = 1 + dice.Below(kLongestRun);
        if (pool->scheduler.NeverFits(Slots(1))) break;
      }
      pool->Settle();
    };
    for (int step = 0; step < kLongestRun; ++step) tick();
    const JobId id = pool->Submit(wanted);
    for (int64_t step = 1; std::ranges::count(pool->started, id) == 0; ++step) {
      CAPTURE(pool->Why(id));
      REQUIRE(step < 40 * kLongestRun);
      longest_wait = std::max(longest_wait, step);
      tick();
    }
  }
  CHECK(longest_wait > kLongestRun);
}

TEST_CASE("spare tasks end up shared by their queues' weights, whoever came first") {
  for (int seed = 1; seed <= Seeds(100); ++seed) {
    CAPTURE(seed);
    test::Dice dice(seed);
    Pool pool({.policy = Policy(dice.Below(4))}, {8, 8, 1 + dice.Below(8)});
    const int slots = static_cast<int>(pool.scheduler.capacity().slot_millis / kWholeSlot);
    std::map<std::string, double> weights;
    double total_weight = 0;
    for (int job = 1 + dice.Below(4); job > 0; --job) {
      const std::string queue = "queue-" + std::to_string(job);
      total_weight += weights[queue] = 1 + dice.Below(3);
      pool.SetQueue(queue, {.weight = weights[queue]});
      pool.Run({.preemptible = false, .experiment = job, .queue = queue});
      pool.SubmitMany(slots,
                      {.preemptible = false, .experiment = job, .queue = queue, .spare = true});
      for (int task = 0; task < slots; ++task) pool.Settle();
    }
    const int64_t evictions = pool.evictions;
    pool.Wait(absl::Hours(5));
    pool.Settle();
    REQUIRE(pool.evictions == evictions);
    REQUIRE(pool.scheduler.LoadOf().used.slot_millis == slots * kWholeSlot);
    for (const auto& [queue, weight] : weights)
      REQUIRE(std::abs(pool.SlotsOfQueue(queue) - slots * weight / total_weight) < 1.5);
  }
}

}  // namespace
}  // namespace drover::scheduler
