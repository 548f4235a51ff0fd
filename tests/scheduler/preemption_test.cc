#include <absl/time/time.h>

#include <optional>
#include <set>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Places = Pool::Places;

TEST_CASE("a job that is not preemptible is never evicted") {
  Pool pool(GENERATE(Options{}, kPreempting), {4});
  pool.Run({.demand = Slots(4), .priority = 99, .preemptible = false});
  const JobId urgent = pool.Run({.priority = 1, .weight = 100});
  CHECK(pool.evictions == 0);
  CHECK(pool.Why(urgent) == "0 of 1 node fit: 1 lacks a free GPU");
}

TEST_CASE("a victim that comes back smaller does not evict its evictor") {
  Pool pool({}, {4});
  pool.scheduler.SetDemand(pool.Run(), Slots(1));
  pool.Settle();
  CHECK(pool.Runs(pool.Run({.demand = Slots(4), .weight = 3})));
  CHECK(pool.evictions == 1);
}

TEST_CASE("preemption takes only the victims it needs, and their room is held") {
  Pool pool(kPreempting, {2, 2});
  for (const int priority : {90, 70, 80, 20}) pool.Run({.priority = priority});
  const JobId urgent = pool.Submit({.demand = Slots(2), .priority = 30});
  pool.Pass();
  // Job 3 is less urgent than job 2, but its neighbour cannot be evicted.
  REQUIRE(pool.stopping == std::set{JobId{1}, JobId{2}});

  pool.Stop(JobId{1});
  pool.Pass();
  CHECK_FALSE(pool.Runs(JobId{1}));
  CHECK_THAT(pool.Why(urgent), ContainsSubstring("room is reserved for it"));
  CHECK_THAT(pool.Why(JobId{1}), ContainsSubstring("1 is reserved for job/5"));
  pool.Stop(JobId{2});
  pool.Pass();
  CHECK(pool.Where(urgent) == Places{{0, 2}});
}

TEST_CASE("nobody is evicted unless that lets the job start") {
  Pool pool(kPreempting, {4});
  pool.Run({.demand = Slots(2), .priority = 90});
  pool.Run({.demand = Slots(2), .priority = 90, .preemptible = false});
  pool.Run({.demand = Slots(3), .priority = 1});
  CHECK(pool.evictions == 0);
}

TEST_CASE("of equal victims, the one that loses least work goes") {
  Pool pool(kPreempting, {1, 1, 1});
  pool.SubmitMany(3, {.priority = 90});
  pool.Settle();
  pool.Wait(absl::Hours(5));
  pool.scheduler.NoteCheckpoint(JobId{2});
  pool.Submit({.priority = 1});
  pool.Pass();
  CHECK(pool.stopping == std::set{JobId{2}});
}

TEST_CASE("a job that is evicted again and again rests before it evicts anyone") {
  Pool pool(kPreempting, {1});
  const JobId middle = pool.Run({.priority = 50});
  const JobId low = pool.Run({.priority = 90});
  for (int eviction = 1; eviction <= 3; ++eviction) {
    REQUIRE(pool.Runs(middle));
    pool.Finish(pool.Run({.priority = 1}));
    if (eviction < 3) pool.Settle();
  }
  // The low job gets in while it is away.
  pool.scheduler.SetDemand(middle, std::nullopt);
  pool.Settle();
  pool.scheduler.SetDemand(middle, Slots(1));
  pool.Settle();
  CHECK(pool.Runs(low));
  CHECK_THAT(pool.Why(middle), ContainsSubstring("preempts nobody for another 10m"));
  const absl::Time end = pool.now + absl::Minutes(10);
  while (pool.scheduler.wake_time() <= end) {
    pool.Wait(pool.scheduler.wake_time() - pool.now);
    pool.Settle();
  }
  CHECK(pool.Runs(middle));
}

TEST_CASE("an urgent gang takes a free node and one that a low job holds") {
  Pool pool(kPreempting, {4, 4});
  const JobId low = pool.Run({.demand = Slots(4), .priority = 90});
  const JobId gang = pool.Run({.demand = Slots(4, 2), .priority = 1});
  CHECK(pool.Where(gang) == Places{{0, 4}, {1, 4}});
  CHECK_FALSE(pool.Runs(low));
}

TEST_CASE("a low job is preempted to make room under its queue's cap") {
  Pool pool(kPreempting, {8});
  pool.SetQueue("capped", {.cap = {{"cpus", 4000}}});
  const JobId low =
      pool.Run({.demand = {{{{.cpu_millis = 2000}}}}, .priority = 90, .queue = "capped"});
  const JobId urgent =
      pool.Run({.demand = {{{{.cpu_millis = 3000}}}}, .priority = 1, .queue = "capped"});
  CHECK(pool.Runs(urgent));
  CHECK_FALSE(pool.Runs(low));
}

}  // namespace
}  // namespace drover::scheduler
