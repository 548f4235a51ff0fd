#include <absl/time/time.h>

#include <string>
#include <vector>

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

// A cluster's clock starts on the hour, at 2027-01-15T08:00:00Z.
void ApplyCron(Cluster& cluster, const std::string& keys) {
  cluster.Apply("Cron", R"(schedule: '* * * * *', template: {workload: {
      apiVersion: kubeflow.org/v1, kind: TFJob,
      spec: {tfReplicaSpecs: {Worker: {<tensorflow>}}}}}, )" +
                            keys);
}

TEST_CASE("the concurrency policy decides what a firing does to the one before",
          "[master/formats]") {
  const auto [policy, jobs, first] =
      GENERATE(table<std::string, size_t, v1::Phase>({{"Allow", 2, v1::PHASE_RUNNING},
                                                      {"Forbid", 1, v1::PHASE_RUNNING},
                                                      {"Replace", 2, v1::PHASE_CANCELING}}));
  Cluster cluster({2});
  ApplyCron(cluster, "concurrencyPolicy: " + policy);
  cluster.Pass(absl::Seconds(59));
  CHECK(cluster.store.all.jobs.empty());
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.job().name() == "j-1800000060");
  cluster.Pass(absl::Minutes(1));
  CHECK(cluster.store.all.jobs.size() == jobs);
  CHECK(cluster.job().phase() == first);
}

TEST_CASE("a clock that is set back repeats no firing, and one that was far off silences none",
          "[master/formats]") {
  Cluster cluster({2});
  ApplyCron(cluster, "concurrencyPolicy: Allow");
  cluster.Pass(absl::Minutes(10));
  cluster.SetClockBy(-absl::Minutes(5));
  ApplyCron(cluster, "concurrencyPolicy: Allow, historyLimit: 9");
  for (const bool paused : {true, false}) REQUIRE(cluster.core->PauseCron("cron/j", paused).ok());
  cluster.Pass(absl::Minutes(1));
  cluster.Pass(absl::Minutes(4));
  CHECK(cluster.store.all.jobs.size() == 1);
  cluster.SetClockBy(absl::Hours(1000));
  cluster.SetClockBy(-absl::Hours(1000));
  cluster.Pass(absl::Minutes(1));
  CHECK(cluster.store.all.jobs.size() == 3);
}

TEST_CASE("a firing happens once across restarts, and a year of downtime causes one more",
          "[master/formats]") {
  Cluster cluster({});
  ApplyCron(cluster, "");
  cluster.Pass(absl::Minutes(1));
  cluster.RestartMaster();
  ApplyCron(cluster, "");
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.store.all.jobs.size() == 1);
  cluster.RestartMaster();
  cluster.Pass(absl::Hours(24 * 365));
  CHECK(cluster.store.all.jobs.size() == 2);
  CHECK(cluster.job(2).name() == "j-1831536060");
  cluster.Pass(-absl::Hours(1));
  cluster.Pass(absl::Hours(1));
  CHECK(cluster.store.all.jobs.size() == 2);
}

TEST_CASE("a cron does not fire while suspended or after its deadline, and makes up for nothing",
          "[master/formats]") {
  // Otherwise the scheduler has a timer while jobs wait.
  Cluster cluster({}, {.share_by_user = false});
  const std::string deadline = "deadline: '2027-01-15T09:02:30Z'";
  ApplyCron(cluster, deadline + ", suspend: true");
  cluster.Pass(absl::Hours(1));
  ApplyCron(cluster, deadline);
  CHECK(cluster.store.all.jobs.empty());
  for (int minute = 0; minute < 5; ++minute) cluster.Pass(absl::Minutes(1));
  CHECK(cluster.store.all.jobs.size() == 2);
  CHECK(cluster.core->NextTimer() == absl::InfiniteFuture());
}

TEST_CASE("the history limit frees old names, and deleting a cron cancels its jobs",
          "[master/formats]") {
  Cluster cluster({1});
  ApplyCron(cluster, "historyLimit: 2");
  for (int attempt = 1; attempt <= 4; ++attempt) {
    cluster.Pass(absl::Minutes(1));
    if (attempt < 4) cluster.Ended(attempt, attempt % 2);
  }
  const std::vector<v1::Object> names = cluster.core->Objects("tfjob", "", 9);
  CHECK((names.size() == 3 && names[0].job().job_id() == 2));
  REQUIRE(cluster.Flushed(cluster.core->DeleteObject("cron/j", "ann")).ok());
  CHECK(cluster.job(4).phase() == v1::PHASE_CANCELING);
  CHECK(cluster.store.all.objects.empty());
}

TEST_CASE("a Volcano CronJob skips a firing that is too late, and says so", "[master/formats]") {
  Cluster cluster({});
  cluster.Apply("CronJob", R"(schedule: '@hourly', startingDeadlineSeconds: 60,
                              jobTemplate: {spec: {tasks: [{replicas: 1, <c>}]}})");
  cluster.Pass(absl::Minutes(62));
  CHECK_THAT(cluster.core->Object("cronjob/j")->cron_status().skipped(),
             ContainsSubstring("too late"));
  cluster.Pass(absl::Minutes(59));
  CHECK(cluster.job().name() == "j-30000120");
}

}  // namespace
}  // namespace drover::core
