#include "tests/support/catch.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

void StartShardedGang(Cluster& cluster, const std::string& fields = "") {
  REQUIRE(cluster
              .Submit(fields +
                      "shared_checkpoint_folder: true roles { replicas: 2 resources { slots: 1 } }")
              .ok());
  cluster.Started(1);
  cluster.Started(2);
}

// Attempts 3 and 4 take over.
void LoseSecondTask(Cluster& cluster) {
  cluster.Ended(2, 125, v1::EXIT_REASON_LOST);
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  cluster.Started(3);
  cluster.Started(4);
}

TEST_CASE("a first checkpoint that says how many tasks write it waits for them", "[master/core]") {
  Cluster cluster({1, 1});
  StartShardedGang(cluster);
  const int tasks = GENERATE(2, 3);  // No more tasks than the job has are awaited.
  cluster.Saved(1, 5, tasks);
  const bool both = GENERATE(false, true);
  if (both) cluster.Saved(2, 5, tasks);
  LoseSecondTask(cluster);
  CHECK(cluster.starts.at(4).has_resume_from() == both);
}

TEST_CASE("a first checkpoint that changes after its only report is incomplete", "[master/core]") {
  Cluster cluster({1, 1});
  StartShardedGang(cluster);
  cluster.Saved(1, 5);
  const bool both_report = GENERATE(false, true);
  if (both_report) cluster.Saved(2, 5);
  const int64_t stamp = GENERATE(0, 1);
  cluster.KilledWhileSaving(2, "s5", stamp);
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.starts.at(4).has_resume_from() == (both_report || stamp == 0));
}

TEST_CASE("a job gives up a lone first shard once a task has failed to resume from it",
          "[master/core]") {
  Cluster cluster({1, 1});
  StartShardedGang(cluster);
  cluster.Saved(1, 5);
  LoseSecondTask(cluster);
  REQUIRE(cluster.starts.at(4).has_resume_from());
  cluster.RestartMaster();
  for (const int64_t attempt : {3, 4})
    REQUIRE(cluster.Join(cluster.AgentOf(attempt), {attempt}).ok());
  cluster.Ended(4, 1);
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(5));
  CHECK_THAT(cluster.job().reason(), ContainsSubstring("may lack its shard"));
  CHECK(cluster.job().restarts() == 0);
  CHECK_FALSE(cluster.starts.at(6).has_resume_from());
}

TEST_CASE("a lone first checkpoint is kept while the job has restarts left", "[master/core]") {
  Cluster cluster({1, 1});
  StartShardedGang(
      cluster, "max_restarts: 1 policies { event: EVENT_TASK_FAILED action: ACTION_RESTART_JOB } ");
  cluster.Saved(1, 5);
  LoseSecondTask(cluster);
  for (const int64_t attempt : {4, 6}) {
    cluster.Ended(attempt, 1);
    cluster.ObeyStops();
    cluster.Pass(absl::Seconds(5));
    CHECK(cluster.starts.at(attempt + 2).has_resume_from() == (attempt == 4));
  }
  cluster.Ended(8, 1);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
}

TEST_CASE("a checkpoint that is known to be whole is not given up", "[master/core]") {
  Cluster cluster({1, 1});
  StartShardedGang(cluster);
  absl::Duration run;
  SECTION("since both tasks have reported it") {
    cluster.Saved(1, 5);
    cluster.Saved(2, 5);
  }
  SECTION("since it says so") { cluster.Saved(1, 5, /*tasks=*/1); }
  SECTION("since its task has saved alone before") {
    cluster.Saved(1, 5);
    cluster.Saved(1, 6);
  }
  SECTION("since the other task has long kept silent") {
    cluster.Saved(1, 5);
    cluster.Pass(absl::Hours(1));
  }
  SECTION("since the other task has run from it for a while") {
    cluster.Saved(1, 5);
    run = absl::Hours(1);
  }
  LoseSecondTask(cluster);
  cluster.Pass(run);
  cluster.Ended(4, 1);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
  CHECK(cluster.job().has_latest_checkpoint());
}

}  // namespace
}  // namespace drover::core
