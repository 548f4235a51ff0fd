#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Remedies = std::vector<std::string>;

TEST_CASE("the blockers are those on the node that will be free first") {
  Pool pool({}, {4, 4});
  pool.Run({.demand = Slots(4), .preemptible = false, .time_limit = absl::Hours(9)});
  const JobId brief = pool.Run({.preemptible = false, .time_limit = absl::Hours(1)});
  const Advice advice = pool.scheduler.Advise(pool.Run({.demand = Slots(4)}));
  CHECK(advice.blockers == std::vector{brief});
  CHECK(advice.remedies == Remedies{"asking for 3 slots"});
}

TEST_CASE("a job that a reservation keeps out is told of the time limit that lets it in") {
  Pool pool({}, {2});
  pool.Run({.preemptible = false, .time_limit = absl::Hours(1)});
  const JobId large = pool.Run({.demand = Slots(2)});
  const Advice advice = pool.scheduler.Advise(pool.Run({.preemptible = false}));
  CHECK(std::ranges::count(advice.blockers, large) == 1);
  CHECK_THAT(advice.remedies.at(0), ContainsSubstring("time limit") && ContainsSubstring("1h"));
  CHECK_THAT(advice.remedies.at(1), ContainsSubstring("preemptible"));
  CHECK(pool.Runs(pool.Run({.preemptible = false, .time_limit = absl::Minutes(59)})));
}

TEST_CASE("under a cap the blockers are the jobs within it") {
  Pool pool({.any_user = {.cap = SlotQuota(2)}}, {8});
  pool.Run({.user = "bob"});
  const JobId own = pool.Run({.demand = Slots(2), .preemptible = false, .user = "ann"});
  const Advice advice = pool.scheduler.Advise(pool.Run({.user = "ann"}));
  CHECK(advice.blockers == std::vector{own});
  CHECK(advice.remedies == Remedies{"a cap of 3 slots for user ann"});
}

TEST_CASE("a priority or another model is suggested only where it would help") {
  Pool pool(kPreempting, {1});
  pool.Run({.priority = 30});
  CHECK(pool.scheduler.Advise(pool.Run()).remedies == Remedies{"a priority below 30"});
  Pool mixed(kPriority, {1});
  mixed.Run();
  mixed.Add(Node(1, "T4"));
  Work picky;
  picky.demand.shapes[0].selector.models = {"A100"};
  CHECK(mixed.scheduler.Advise(mixed.Run(picky)).remedies == Remedies{"accepting any GPU model"});
}

}  // namespace
}  // namespace drover::scheduler
