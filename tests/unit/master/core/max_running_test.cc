#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

TEST_CASE("a role's tasks take turns within max_running", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster.Submit("roles { replicas: 5 max_running: 2 resources { slots: 1 } }").ok());
  CHECK(cluster.Attempts() == "11000");
  CHECK_THAT(cluster.Why(1), ContainsSubstring("main may run only 2 tasks at once"));
  cluster.Ended(2, 0);
  CHECK(cluster.Attempts() == "11100");
  CHECK_FALSE(cluster.attempt(3).spare());
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1, 3}).ok());
  CHECK(cluster.Attempts() == "11100");
  for (const int attempt : {1, 3, 4, 5}) {
    CHECK(cluster.job().phase() == v1::PHASE_RUNNING);
    cluster.Ended(attempt, 0);
  }
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
}

TEST_CASE("max_running also holds spare tasks, and only the minimum must fit", "[master/core]") {
  const auto [slots, attempts] = GENERATE(table<int, std::string>({{1, "10000"}, {4, "11100"}}));
  Cluster cluster({slots});
  REQUIRE(
      cluster.Submit("roles { replicas: 5 min_replicas: 1 max_running: 3 resources { slots: 1 } }")
          .ok());
  CHECK(cluster.Attempts() == attempts);
  CHECK(cluster.job().tasks(1).spare() == (slots > 1));
}

TEST_CASE("no task takes the place of one whose failure may end the job", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster.Submit("roles { replicas: 3 max_running: 2 resources { slots: 1 } }").ok());
  cluster.Started(2);
  cluster.agents_confirm = false;
  cluster.Ended(1, 1);
  CHECK(cluster.job().phase() == v1::PHASE_RUNNING);
  cluster.ConfirmAll();
  CHECK(cluster.job().phase() == v1::PHASE_FAILING);
  CHECK(cluster.Attempts() == "110");
}

}  // namespace
}  // namespace drover::core
