// How many new nodes the waiting jobs could use.

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

int Wanted(Pool& pool, int max_nodes = 10) {
  pool.Settle();
  return pool.scheduler.NodesWanted({Node(4), max_nodes});
}

TEST_CASE("waiting jobs are packed onto as few new nodes as will hold them") {
  Pool pool({}, {4});
  pool.SubmitMany(4, {});
  CHECK(Wanted(pool) == 0);
  pool.SubmitMany(5, {.preemptible = false});
  CHECK(Wanted(pool) == 2);
  CHECK(Wanted(pool, 1) == 1);
  CHECK(pool.running.size() == 4);
}

TEST_CASE("no node is wanted for a job that could not use it") {
  Pool pool({});
  Work picky;
  picky.demand.shapes[0].selector.models = {"H100"};
  pool.Submit(picky);
  pool.Submit({.demand = Slots(8)});
  pool.Submit({.demand = Slots(4, 11)});
  CHECK(Wanted(pool) == 0);
  pool.Submit({.demand = Spanning(12)});
  CHECK(Wanted(pool) == 3);
}

TEST_CASE("no node is wanted beyond a queue's cap or an experiment's") {
  Pool pool({});
  pool.SetQueue("small", {.cap = SlotQuota(4)});
  pool.SubmitMany(20, {.queue = "small"});
  CHECK(Wanted(pool) == 1);
  pool.SubmitMany(20, {.max_slots = 8, .experiment = 1});
  CHECK(Wanted(pool) == 3);
}

}  // namespace
}  // namespace drover::scheduler
