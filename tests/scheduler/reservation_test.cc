#include <absl/time/time.h>

#include <cstdint>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Places = Pool::Places;

TEST_CASE("less urgent jobs do not take the room that an urgent one waits for") {
  Pool pool(kPriority, {4});
  pool.Run({.demand = Slots(2)});
  const JobId big = pool.Submit({.demand = Slots(4), .priority = 10});
  const JobId small = pool.Run({.priority = 50});
  CHECK(pool.running.size() == 1);
  CHECK(pool.Why(small) == "0 of 1 node fit: 1 is reserved for job/2");

  pool.scheduler.SetClaimantSettings(ClaimantId{Raw(big)}, {.priority = 60});
  pool.Settle();
  CHECK(pool.Runs(small));
}

TEST_CASE("a job backfills only if its time limit ends before the reservation begins") {
  Pool pool(GENERATE(Options{}, kPriority, kRoundRobin), {4});
  pool.Run({.demand = Slots(2), .preemptible = false, .time_limit = absl::Hours(2)});
  const JobId gang = pool.Run({.demand = Slots(2, 2), .preemptible = false});
  CHECK(pool.Explain(gang).start == pool.now + absl::Hours(2));
  CHECK_FALSE(pool.Runs(pool.Run({.preemptible = false})));
  CHECK_FALSE(pool.Runs(pool.Run({.preemptible = false, .time_limit = absl::Hours(3)})));
  CHECK(pool.Runs(pool.Run({.preemptible = false, .time_limit = absl::Hours(1)})));
}

TEST_CASE("a preemptible job borrows reserved room, and gives it back") {
  Pool pool(GENERATE(Options{}, kPreempting), {4});
  const JobId holder = pool.Run({.demand = Slots(2), .preemptible = false});
  const JobId gang = pool.Run({.demand = Slots(2, 2)});
  const JobId borrower = pool.Run();
  REQUIRE(pool.Runs(borrower));
  CHECK_FALSE(pool.Explain(gang).start);
  pool.Finish(holder);
  pool.Settle();
  CHECK(pool.Runs(gang));
  CHECK_FALSE(pool.Runs(borrower));
}

TEST_CASE("a smaller share passes a reservation for an hour, or among users for two days more") {
  const bool by_queue = GENERATE(false, true);
  Pool pool({}, {4});
  for (const char* name : {"bob", "cy"}) pool.SetQueue(name);
  const auto overtakes = [&](const std::string& name) {
    const JobId id =
        pool.Run({.preemptible = false, .queue = by_queue ? name : kDefaultQueue, .user = name});
    const bool runs = pool.Runs(id);
    pool.Finish(id);
    return runs;
  };
  pool.Run({.preemptible = false, .user = "ann"});
  pool.Run({.demand = Slots(4), .preemptible = false, .user = "ann"});
  CHECK_FALSE(pool.Runs(pool.Run({.preemptible = false, .user = "ann"})));
  pool.Wait(absl::Hours(by_queue ? 0 : 48));
  CHECK(overtakes("bob"));
  pool.Wait(absl::Hours(1));
  CHECK_FALSE(overtakes("cy"));
}

TEST_CASE("a job that could never run is told so, and blocks nobody") {
  Pool pool(GENERATE(Options{}, kPreempting, kRoundRobin));
  NodeSpec node = Node(4);
  node.capacity.cpu_millis = 72'000;
  pool.Add(node);
  const Demand huge = {{{{kWholeSlot, 73'000}}}};
  CHECK(pool.scheduler.NeverFits(huge) == "0 of 1 node fit: 1 lacks 73 CPUs");
  pool.Submit({.demand = huge, .priority = 1});
  pool.SubmitMany(4, {.preemptible = false});
  pool.Settle();
  CHECK(pool.running.size() == 4);
}

TEST_CASE("a large job starts although small ones keep arriving") {
  Pool pool(GENERATE(Options{}, kPriority, kPreempting, kRoundRobin), {8, 8});
  const Work small = {.preemptible = GENERATE(false, true)};
  pool.SubmitMany(16, small);
  pool.Settle();
  const JobId large = pool.Run({.demand = Slots(8)});
  // The nodes take turns to lose a job, so that neither would ever be empty by itself.
  for (int64_t ended = 0; !pool.Runs(large); ++ended) {
    REQUIRE(ended < 16);
    pool.Wait(absl::Minutes(1));
    pool.Finish(JobId{1 + ended / 2 + ended % 2 * 8});
    pool.SubmitMany(2, small);
    pool.Settle();
  }
}

}  // namespace
}  // namespace drover::scheduler
