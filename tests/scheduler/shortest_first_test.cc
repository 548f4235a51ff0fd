#include <map>

#include "tests/scheduler/pool.h"
#include "tests/support/catch.h"

namespace drover::scheduler {
namespace {

void RunToEnd(Pool& pool, const std::string& user, absl::Duration length) {
  const JobId id = pool.Run({.preemptible = false, .user = user});
  pool.Wait(length);
  pool.Finish(id);
}

TEST_CASE("what a user's finished jobs teach applies to those that wait already") {
  Pool pool(kShortestFirst, {1});
  const JobId first = pool.Run({.preemptible = false, .user = "quick"});
  pool.scheduler.SetRunTimes("slow", {{1, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5}}});
  const JobId slow = pool.Run({.preemptible = false, .user = "slow"});
  const JobId quick = pool.Run({.preemptible = false, .user = "quick"});
  pool.Wait(absl::Seconds(10));
  pool.Finish(first);
  pool.Settle();
  CHECK((pool.Runs(quick) && !pool.Runs(slow)));
}

TEST_CASE("trivial jobs do not wash out a history of long ones") {
  Pool pool(kShortestFirst, {1});
  RunToEnd(pool, "primer", absl::Hours(24));
  RunToEnd(pool, "honest", absl::Minutes(10));
  pool.Wait(absl::Hours(24 * 30));
  for (int i = 0; i < 1000; ++i) RunToEnd(pool, "primer", absl::Seconds(1));
  pool.Submit({.preemptible = false, .user = "primer"});
  CHECK(pool.Runs(pool.Run({.preemptible = false, .user = "honest"})));
}

TEST_CASE("a time limit caps what a job is expected to use") {
  Pool pool(kShortestFirst, {1});
  const JobId first = pool.Run({.preemptible = false});
  pool.Run({.preemptible = false});
  const JobId brief = pool.Run({.preemptible = false, .time_limit = absl::Minutes(1)});
  pool.Wait(absl::Hours(1));
  pool.Finish(first);
  pool.Settle();
  CHECK(pool.Runs(brief));
}

TEST_CASE("a job that restarts keeps its attained service") {
  Pool pool(kShortestFirst, {1});
  const JobId old = pool.Run();
  pool.Wait(absl::Hours(2));
  pool.Stop(old);
  const JobId fresh = pool.Run();
  CHECK((pool.Runs(fresh) && pool.evictions == 0));
}

TEST_CASE("an experiment's trials have their attained service together") {
  Pool pool(kShortestFirst, {2});
  const JobId alone = pool.Run();
  pool.Wait(absl::Minutes(10));
  pool.Run({.experiment = 1});
  pool.Wait(absl::Hours(2));
  pool.Run({.experiment = 1});
  CHECK((pool.Runs(alone) && pool.evictions == 0));
}

TEST_CASE("splitting work into short jobs holds off another user's job only for a bounded time") {
  const bool preemptible = GENERATE(false, true);
  const int minutes = GENERATE(1, 10);
  Pool pool(kShortestFirst, {4});
  RunToEnd(pool, "honest", absl::Hours(1));
  pool.Wait(absl::Hours(24 * 30));
  pool.SubmitMany(3000, {.preemptible = preemptible, .user = "splitter"});
  pool.Settle();
  const JobId honest = pool.Run({.preemptible = preemptible, .user = "honest"});
  double slot_hours = 0;
  for (; !pool.Runs(honest); slot_hours += 4.0 * minutes / 60) {
    pool.Wait(absl::Minutes(minutes));
    for (const auto& [id, grants] : std::map(pool.running)) pool.Finish(id);
    pool.Settle();
  }
  CHECK(slot_hours < 10);
}

TEST_CASE("a queue gets its share however long its jobs are") {
  Pool pool(kShortestFirst, {4});
  pool.SetQueue("other");
  RunToEnd(pool, "slow", absl::Hours(50));
  pool.SubmitMany(9, {.preemptible = false, .user = "quick", .time_limit = absl::Minutes(1)});
  pool.SubmitMany(9, {.preemptible = false, .queue = "other", .user = "slow"});
  pool.Settle();
  CHECK(pool.SlotsOfQueue("other") == 2);
}

TEST_CASE("a start is guessed from earlier jobs, and only once there are some") {
  Pool pool({}, {1});
  const JobId first = pool.Run({.preemptible = false});
  const JobId second = pool.Run({.preemptible = false});
  CHECK(!pool.scheduler.GuessStart(second));
  pool.Finish(first);
  pool.Finish(second);
  for (int i = 0; i < 10; ++i) RunToEnd(pool, "", absl::Seconds(3000));
  pool.SubmitMany(3, {.preemptible = false});
  const JobId fourth = pool.Run({.preemptible = false});
  const double seconds =
      absl::ToDoubleSeconds(pool.scheduler.GuessStart(fourth).value_or(pool.now) - pool.now);
  CHECK(std::abs(seconds - 3 * 3000) < 500);
}

}  // namespace
}  // namespace drover::scheduler
