#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

constexpr char kGangOfTwo[] = "roles { replicas: 2 resources { slots: 1 } }";

// Attempt 1 has failed, and the agent of attempt 2 has yet to say whether that still runs.
void FailFirstOfTwo(Cluster& cluster, const std::string& job = kGangOfTwo) {
  cluster.agents_confirm = false;
  REQUIRE(cluster.Submit(job).ok());
  cluster.Started(1);
  cluster.Started(2);
  cluster.Ended(1, 1);
  REQUIRE(cluster.job().phase() == v1::PHASE_RUNNING);
}

TEST_CASE("a failure counts once the peers are known to run", "[master/core]") {
  Cluster cluster({1, 1});
  FailFirstOfTwo(cluster);
  CHECK_THAT(cluster.Why(1), ContainsSubstring("unless a peer has been lost"));
  SECTION("by their agents' word") { cluster.ConfirmAll(); }
  SECTION("by their own failure") { cluster.Ended(2, 7); }
  SECTION("by their success") { cluster.Ended(2, 0); }
  SECTION("or an agent that stays connected never answers") { cluster.Pass(absl::Minutes(2)); }
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
  CHECK(cluster.job().exit_code() == 1);
}

TEST_CASE("a failure is free if a peer turns out to be lost", "[master/core]") {
  Cluster cluster({1, 1, 1});
  FailFirstOfTwo(cluster);
  const int peer = cluster.AgentOf(2);
  SECTION("with its node, which goes silent first") {
    cluster.Pass(absl::Seconds(8));
    cluster.Leave(peer);
    cluster.Pass(absl::Seconds(25));
  }
  SECTION("with its node, which reboots") {
    cluster.Leave(peer);
    REQUIRE(cluster.Join(peer, {}, "another boot").ok());
  }
  SECTION("with its container") { cluster.Ended(2, 125, v1::EXIT_REASON_LOST); }
  SECTION("while the master restarts") {
    cluster.RestartMaster();
    for (const int agent : {1, 2, 3}) {
      if (agent != peer) REQUIRE(cluster.Join(agent).ok());
    }
    cluster.Pass(absl::Seconds(25));
  }
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.Attempts() == "22");
  CHECK(cluster.job().restarts() == 0);
  CHECK(cluster.job().interruptions() == 1);
}

TEST_CASE("a failure after a peer's loss is free where tasks restart one by one", "[master/core]") {
  Cluster cluster({1, 1});
  REQUIRE(cluster
              .Submit(absl::StrCat(
                  kGangOfTwo, "policies { event: EVENT_TASK_LOST action: ACTION_RESTART_TASK }"))
              .ok());
  cluster.Started(1);
  cluster.Started(2);
  cluster.Pass(absl::Seconds(1));
  cluster.Ended(2, 125, v1::EXIT_REASON_LOST);
  cluster.Pass(absl::Seconds(1));
  cluster.Ended(1, 1);
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.Attempts() == "22");

  // That loss excuses no attempt that began after it.
  cluster.Ended(cluster.job().tasks(0).attempt_id(), 1);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
}

TEST_CASE("a loss excuses no later failure when the clock is set back", "[master/core]") {
  Cluster cluster({1, 1});
  REQUIRE(cluster.Submit(kGangOfTwo).ok());
  cluster.Started(1);
  cluster.Ended(2, 125, v1::EXIT_REASON_LOST);
  cluster.SetClockBy(-absl::Hours(1));
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  REQUIRE(cluster.Attempts() == "22");
  cluster.Ended(3, 1);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
}

TEST_CASE("a later success does not complete a job whose failure is unjudged", "[master/core]") {
  Cluster cluster({1, 1});
  FailFirstOfTwo(cluster, absl::StrCat(kGangOfTwo, "completion { successes_enough: 1 }"));
  const bool canceled = GENERATE(false, true);
  if (canceled) REQUIRE(cluster.Do(v1::ACTION_CANCEL, kFirstJob).ok());
  cluster.Ended(2, 0);
  CHECK(cluster.job().phase() == (canceled ? v1::PHASE_CANCELED : v1::PHASE_FAILED));
  CHECK(cluster.job().troubles().unjudged().empty());
}

TEST_CASE("a job takes out three GPUs at most", "[master/core]") {
  Cluster cluster({8});
  const char* policy = GENERATE(
      "", "policies { event: EVENT_TASK_FAILED action: ACTION_RESTART_TASK uncounted: true }");
  REQUIRE(cluster.Submit(absl::StrCat(kOneSlot, policy)).ok());
  const bool long_runs = GENERATE(false, true);
  v1::Health health;
  for (int attempt = 1; attempt <= 3; ++attempt) {
    cluster.Started(attempt);
    if (long_runs) cluster.Pass(absl::Hours(2));
    const int slot = cluster.starts.at(attempt).slots(0);
    (*health.mutable_faults())[test::Agent("node-1", 8).devices(slot).uuid()] = "Xid 119";
    cluster.core->Health(SessionId{1}, health);
    cluster.Pass(absl::ZeroDuration());
    cluster.ObeyStops();
    cluster.Pass(absl::Minutes(1));
  }
  CHECK(cluster.job().phase() == (long_runs ? v1::PHASE_RUNNING : v1::PHASE_FAILED));
  if (!long_runs) CHECK_THAT(cluster.job().reason(), ContainsSubstring("3 GPU faults in a row"));
}

}  // namespace
}  // namespace drover::core
