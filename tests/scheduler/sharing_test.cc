// Queues and users.

#include <absl/time/time.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

using Places = Pool::Places;

Options Changed(Options options, const std::function<void(Options&)>& change) {
  change(options);
  return options;
}

TEST_CASE("queues share by weight, and their children share what they get") {
  Pool pool(GENERATE(Options{}, kPriority, kRoundRobin), {8, 8});
  pool.SetQueue("research", {.weight = 3});
  pool.SetQueue("vision", {.weight = 2}, "research");
  pool.SetQueue("speech", {}, "research");
  for (const char* queue : {"default", "vision", "speech"}) pool.SubmitMany(20, {.queue = queue});
  pool.Settle();
  CHECK(std::vector{pool.SlotsOfQueue("default"), pool.SlotsOfQueue("vision"),
                    pool.SlotsOfQueue("speech")} == std::vector<double>{4, 8, 4});
}

TEST_CASE("what a queue deserves is lent while idle, and taken back") {
  Pool pool(GENERATE(Options{}, kPreempting), {8});
  const bool reclaimable = GENERATE(true, false);
  pool.SetQueue("owner", {.deserved = SlotQuota(6)});
  pool.SetQueue("guest", {.deserved = SlotQuota(2), .reclaimable = reclaimable});
  pool.SubmitMany(10, {.priority = 1, .queue = "guest"});
  pool.Settle();
  CHECK(pool.SlotsOfQueue("guest") == 8);
  pool.SubmitMany(10, {.queue = "owner"});
  pool.Settle();
  CHECK(pool.SlotsOfQueue("owner") == (reclaimable ? 6 : 0));
  CHECK(pool.evictions == (reclaimable ? 6 : 0));
}

TEST_CASE("a guarantee is never lent") {
  Pool pool(GENERATE(Options{}, kPriority, kRoundRobin), {8});
  pool.SetQueue("oncall", {.guarantee = SlotQuota(2)});
  pool.SubmitMany(8, {});
  pool.Settle();
  CHECK(pool.SlotsOfQueue("default") == 6);
  CHECK(pool.Why(JobId{7}) ==
        "the pool has 8 slots, with 2 slots guaranteed to other queues, and uses 6 slots; the job "
        "needs 1 slot");
  CHECK(pool.Runs(pool.Run({.demand = Slots(2), .queue = "oncall"})));
  CHECK(pool.evictions == 0);
}

TEST_CASE("a cap covers the queues below it, and blocks nobody else") {
  Pool pool(GENERATE(Options{}, kPriority, kRoundRobin), {8});
  pool.SetQueue("lab", {.cap = SlotQuota(3)});
  pool.SetQueue("interns", {}, "lab");
  pool.SubmitMany(4, {.queue = "interns"});
  pool.SubmitMany(8, {});
  pool.Settle();
  CHECK(std::pair(pool.SlotsOfQueue("lab"), pool.SlotsOfQueue("default")) == std::pair(3.0, 5.0));
  CHECK(pool.Why(JobId{4}) ==
        "queue lab is capped at 3 slots, and uses 3 slots; the job needs 1 slot");
  CHECK_THAT(pool.scheduler.NeverFits(Slots(4), "interns").value_or(""),
             ContainsSubstring("capped at 3 slots"));
}

TEST_CASE("two jobs that each need more than their queue deserves run in turn") {
  Pool pool(GENERATE(Options{}, kPreempting, kRoundRobin), {10});
  for (const char* queue : {"a", "b"})
    pool.SetQueue(queue, {.deserved = SlotQuota(5), .cap = SlotQuota(10)});
  const JobId first = pool.Submit({.demand = Slots(6), .queue = "a"});
  const JobId second = pool.Run({.demand = Slots(6), .queue = "b"});
  REQUIRE(pool.started == std::vector{first});
  pool.Finish(first);
  pool.Settle();
  CHECK(pool.Runs(second));
  CHECK(pool.evictions == 0);
}

TEST_CASE("a per-user cap leaves room for the second user") {
  Pool pool(Changed(GENERATE(Options{}, kPriority, kRoundRobin),
                    [](Options& options) {
                      options.any_user.cap = SlotQuota(5);
                      options.users["bob"].cap = SlotQuota(2);
                    }),
            {8});
  pool.SubmitMany(20, {.user = "ann"});
  pool.Settle();
  pool.SubmitMany(20, {.user = "bob"});
  pool.Settle();
  CHECK(std::pair(pool.SlotsOfUser("ann"), pool.SlotsOfUser("bob")) == std::pair(5.0, 2.0));
  CHECK_THAT(pool.Why(JobId{6}), ContainsSubstring("user ann is capped at 5 slots"));
}

TEST_CASE("with share_by user, many jobs do not buy many shares") {
  Pool pool(Changed(GENERATE(Options{}, kPreempting, kPriority, kRoundRobin),
                    [](Options& options) { options.share_by_user = true; }),
            {8});
  pool.SubmitMany(100, {.user = "ann"});
  pool.Settle();
  pool.SubmitMany(6, {.user = "bob"});
  pool.Settle();
  // Where nothing is preempted, the shares even out as the first jobs end.
  for (int64_t id = 1; id <= 8 && !pool.options.preempts(); ++id) {
    pool.Finish(JobId{id});
    pool.Settle();
  }
  CHECK(std::pair(pool.SlotsOfUser("ann"), pool.SlotsOfUser("bob")) == std::pair(4.0, 4.0));
}

TEST_CASE(
    "by default another user gets the next slot, however long the first one's queue has waited") {
  Pool pool({}, {4});
  pool.SubmitMany(500, {.preemptible = false, .user = "ann"});
  pool.Settle();
  pool.Wait(absl::Hours(GENERATE(0, 24 * 10)));
  const JobId other = pool.Run({.preemptible = false, .user = "bob"});
  pool.Finish(pool.running.begin()->first);
  pool.Settle();
  CHECK(pool.Runs(other));
}

TEST_CASE("past usage counts against a user, and fades") {
  Pool pool({.share_by_user = true, .usage_half_life = absl::Hours(1)}, {8});
  const JobId past = pool.Run({.demand = Slots(8), .user = "ann"});
  pool.Wait(absl::Hours(std::log2(6.0 / 5)));
  pool.Finish(past);
  const bool long_ago = GENERATE(false, true);
  if (long_ago) pool.Wait(absl::Hours(100));
  pool.SubmitMany(8, {.user = "ann"});
  pool.SubmitMany(8, {.user = "bob"});
  pool.Settle();
  // An average of a sixth of the pool counts as half of it.
  CHECK(pool.SlotsOfUser("ann") == (long_ago ? 4 : 2));
}

}  // namespace
}  // namespace drover::scheduler
