// Who is next, among the jobs of one queue.

#include <set>
#include <utility>
#include <vector>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Places = Pool::Places;

TEST_CASE("fair share divides by weight, whoever came first") {
  Pool pool({}, {4, 4, 4});
  pool.SubmitMany(20, {.experiment = 1});
  pool.Settle();
  CHECK(pool.SlotsOfExperiment(1) == 12);

  pool.SubmitMany(20, {.weight = 3, .experiment = 2});
  pool.Settle();
  CHECK(std::pair(pool.SlotsOfExperiment(1), pool.SlotsOfExperiment(2)) == std::pair(3.0, 9.0));
  CHECK(pool.evictions == 9);
}

TEST_CASE("fair share gives what one claimant cannot use to the others") {
  Pool pool({}, {12});
  pool.SubmitMany(20, {.experiment = 1});
  pool.Settle();
  pool.Submit({.experiment = 2});
  pool.SubmitMany(20, {.max_slots = 3, .experiment = 3});
  pool.Settle();
  CHECK(std::vector{pool.SlotsOfExperiment(1), pool.SlotsOfExperiment(2),
                    pool.SlotsOfExperiment(3)} == std::vector<double>{8, 1, 3});
  CHECK_THAT(pool.Why(JobId{41}), ContainsSubstring("max_slots is 3"));
}

TEST_CASE("shares go by the dominant resource") {
  Pool pool({}, {16});
  pool.SubmitMany(20, {.demand = {{{{kWholeSlot, 2000}}}}, .experiment = 1});
  pool.SubmitMany(20, {.experiment = 2});
  pool.Settle();
  // Three quarters of the CPUs weigh as much as three quarters of the slots.
  CHECK(std::pair(pool.SlotsOfExperiment(1), pool.SlotsOfExperiment(2)) == std::pair(4.0, 12.0));
}

TEST_CASE("more claimants than slots cause no churn, and each gets its turn") {
  Pool pool({}, {2});
  for (int experiment = 1; experiment <= 5; ++experiment) {
    pool.SubmitMany(4, {.experiment = experiment});
    pool.Settle();
  }
  CHECK(pool.evictions == 1);  // The first claimant had both slots.
  std::set<int> served;
  for (int round = 0; round < 5; ++round) {
    pool.Finish(pool.started.back());
    pool.Settle();
    served.insert(pool.jobs.at(pool.started.back()).experiment);
  }
  CHECK(served.size() >= 4);
  CHECK(pool.evictions == 1);
}

TEST_CASE("priority starts the most urgent first, and preempts only if asked") {
  const bool preempts = GENERATE(false, true);
  Pool pool(preempts ? kPreempting : kPriority, {1});
  const JobId low = pool.Run({.priority = 80});
  const JobId middle = pool.Submit({.priority = 42});
  const JobId high = pool.Submit({.priority = 1});
  for (pool.Settle(); !pool.running.empty(); pool.Settle())
    pool.Finish(pool.running.begin()->first);
  CHECK(pool.started ==
        (preempts ? std::vector{low, high, middle, low} : std::vector{low, high, middle}));
}

TEST_CASE("round robin gives turns in order of arrival, and never preempts") {
  Pool pool(kRoundRobin, {1});
  pool.SubmitMany(3, {.experiment = 1});
  pool.SubmitMany(2, {.priority = 1, .weight = 9, .experiment = 2});
  pool.Submit();
  for (pool.Settle(); !pool.running.empty(); pool.Settle())
    pool.Finish(pool.running.begin()->first);
  CHECK(pool.started == std::vector{JobId{1}, JobId{4}, JobId{6}, JobId{2}, JobId{5}, JobId{3}});
}

TEST_CASE("a job can be moved past its equals, and is told its position") {
  Pool pool(GENERATE(Options{}, kPriority, kRoundRobin), {1});
  pool.SubmitMany(4, {});
  pool.Settle();
  CHECK(pool.Explain(JobId{4}).position == "position 3 of 3 in queue default");
  pool.scheduler.SetClaimantSettings(ClaimantId{4}, {.position = 1.5});
  pool.Finish(JobId{1});
  pool.Settle();
  CHECK(pool.Runs(JobId{4}));
}

}  // namespace
}  // namespace drover::scheduler
