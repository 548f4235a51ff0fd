#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

// Leaves one job of one slot on each of two nodes of two, and returns a job that needs a whole
// node.
JobId Fragment(Pool& pool, const Work& small = {}, const Work& large = {.demand = Slots(2)}) {
  for (int node = 0; node < 2; ++node) pool.Add(Node(2));
  pool.SubmitMany(4, small);
  pool.Settle();
  pool.Finish(JobId{1});
  pool.Finish(JobId{3});
  return pool.Submit(large);
}

TEST_CASE("one job moves so that a larger one fits, and keeps its new room meanwhile") {
  Pool pool({});
  Fragment(pool);
  pool.Pass();
  const JobId newcomer = pool.Submit({.user = "other"});
  pool.Pass();
  CHECK(!pool.Runs(newcomer));
  pool.Finish(newcomer);
  pool.Settle();
  CHECK(std::pair(pool.running.size(), pool.moves) == std::pair(size_t{3}, int64_t{1}));
}

TEST_CASE("room that is kept for a moved job is given up if the job does not return") {
  Pool pool({});
  Fragment(pool);
  const JobId moved = pool.Pass().evictions.at(0).victim;
  pool.Stop(moved);
  pool.scheduler.SetDemand(moved, std::nullopt);
  const JobId newcomer = pool.Run({.preemptible = false});
  CHECK(!pool.Runs(newcomer));
  pool.Wait(absl::Minutes(2));
  pool.Settle();
  CHECK(pool.Runs(newcomer));
}

TEST_CASE("no job moves that is not preemptible, is more urgent, or is in a pool that forbids it") {
  const auto [options, small] =
      GENERATE(table<Options, Work>({{Options(), Work{.preemptible = false}},
                                     {kPreempting, Work{.priority = 1}},
                                     {Options{.defragment = false}, Work()}}));
  Pool pool(options);
  Fragment(pool, small);
  pool.Settle();
  CHECK(pool.evictions == 0);
}

TEST_CASE("a job is preempted or moved only after its minimum running time, and then at once") {
  Options options = kPreempting;
  options.min_run_time = absl::Seconds(90);
  Pool pool(options);
  const JobId large = Fragment(pool, {}, {.demand = Slots(2), .priority = GENERATE(1, 42)});
  pool.Settle();
  CHECK(pool.evictions == 0);
  CHECK(pool.scheduler.wake_time() == pool.now + options.min_run_time);
  pool.Wait(options.min_run_time);
  pool.Settle();
  CHECK(pool.Runs(large));
}

}  // namespace
}  // namespace drover::scheduler
