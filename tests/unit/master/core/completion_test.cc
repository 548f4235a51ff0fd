#include <absl/strings/str_cat.h>

#include <string>

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

// Attempt 1 decides, attempt 2 has no time to finish, and attempts 3 and 4 have one and two
// minutes.
constexpr char kRolesThatFinish[] = R"(
    completion { roles: "train" }
    roles { name: "train" resources { slots: 1 } }
    roles { name: "serve" resources { slots: 1 } }
    roles { name: "brief" resources { slots: 1 } finish_within { seconds: 60 } }
    roles { name: "slow" resources { slots: 1 } finish_within { seconds: 120 } })";

TEST_CASE("a job that completes gives each role its own time to finish", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster.Submit(kRolesThatFinish).ok());
  cluster.Ended(1, 0);
  CHECK((cluster.stops.size() == 1 && cluster.stops.contains(2)));
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(30));
  if (GENERATE(false, true)) {
    cluster.RestartMaster();
    REQUIRE(cluster.Join(1, {3, 4}).ok());
  }
  if (GENERATE(false, true)) cluster.SetClockBy(absl::Hours(-1));
  cluster.Pass(absl::Seconds(29));
  CHECK(cluster.stops.size() == 1);
  cluster.Pass(absl::Seconds(1));
  CHECK((cluster.stops.contains(3) && !cluster.stops.contains(4)));
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(60));
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETING);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
  CHECK(cluster.job().reason().empty());
}

TEST_CASE("how a finishing task ends does not change the outcome", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster.Submit(kRolesThatFinish).ok());
  cluster.Ended(1, 0);
  cluster.ObeyStops();
  cluster.Ended(3, 0);
  cluster.Ended(4, 1);
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
  CHECK(cluster.Attempts() == "1111");
}

TEST_CASE("the time to finish yields to whatever else stops a job", "[master/core]") {
  const std::string cause = GENERATE("failure", "kill", "preemption", "time_limit", "deadline");
  CAPTURE(cause);
  const bool timed = cause == "time_limit" || cause == "deadline";
  Cluster cluster({4}, {.policy = scheduler::Policy::kPriority, .priority_preemption = true});
  REQUIRE(cluster
              .Submit(absl::StrCat("priority: 90 preemptible: true ", kRolesThatFinish,
                                   timed ? cause + " { seconds: 10 }" : ""))
              .ok());
  cluster.Ended(1, cause == "failure" ? 1 : 0);
  cluster.ObeyStops();
  CHECK(cluster.stops.contains(4) == (cause == "failure"));
  if (cause == "kill") cluster.Do(v1::ACTION_CANCEL, kFirstJob).IgnoreError();
  if (cause == "preemption")
    REQUIRE(cluster.Submit("priority: 1 roles { resources { slots: 4 } }").ok());
  if (timed) cluster.Pass(absl::Seconds(10));
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == (cause == "failure" ? v1::PHASE_FAILED : v1::PHASE_COMPLETED));
}

TEST_CASE("with any_role, all the tasks of one named role complete a job", "[master/core]") {
  const bool any = GENERATE(false, true);
  Cluster cluster({1});
  REQUIRE(
      cluster
          .Submit(absl::StrCat(R"(roles { name: "a" replicas: 2 } roles { name: "b" replicas: 2 }
                  roles { name: "c" } completion { roles: ["a", "b"] any_role: )",
                               any ? "true }" : "false }"))
          .ok());
  for (const int attempt : {5, 1, 3}) cluster.Ended(attempt, 0);
  CHECK(cluster.job().phase() == v1::PHASE_RUNNING);
  cluster.Ended(4, 0);
  CHECK(cluster.job().phase() == (any ? v1::PHASE_COMPLETING : v1::PHASE_RUNNING));
}

TEST_CASE("a role's limits and a job's completion are checked", "[master/core]") {
  CHECK_THROWS_WITH(test::Job("roles { finish_within { seconds: -1 } }"),
                    StartsWith("finish_within"));
  CHECK_THROWS_WITH(test::Job("roles { max_running: -1 }"), StartsWith("max_running"));
  CHECK_THROWS_WITH(test::Job("roles {} completion { any_role: true }"),
                    ContainsSubstring("any_role needs roles"));
}

}  // namespace
}  // namespace drover::core
