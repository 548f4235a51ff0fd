// What the scheduler learns from jobs, across restarts of the master.

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

constexpr scheduler::Policy kShortestFirst = scheduler::Policy::kShortestFirst;

void SubmitAs(Cluster& cluster, const std::string& user, const std::string& more = "") {
  REQUIRE(cluster
              .Flushed(cluster.core->Submit(
                  {.owner = user, .items = {Submission::Jobs{test::Job(more + kOneSlot)}}}))
              .ok());
}

void Restart(Cluster& cluster, const std::vector<int64_t>& attempts) {
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, attempts).ok());
}

TEST_CASE("learnt run times order jobs and give a guess after a restart", "[master/core]") {
  Cluster cluster({1}, {.policy = kShortestFirst, .usage_half_life = absl::ZeroDuration()});
  SubmitAs(cluster, "slow");
  cluster.Pass(absl::Hours(1));
  cluster.Ended(1, 0);
  SubmitAs(cluster, "quick");
  cluster.Pass(absl::Seconds(10));
  cluster.Ended(2, 0);
  for (const char* user : {"slow", "slow", "quick"}) SubmitAs(cluster, user);
  Restart(cluster, {3});
  CHECK(cluster.core->Explain(JobId{5})->has_guessed_start());
  CHECK_THAT(cluster.Why(5),
             ContainsSubstring("(a guess, ") && ContainsSubstring("job/3 (slow's, running"));
  cluster.Ended(3, 0);
  CHECK(cluster.attempt(4).job_id() == 5);
}

TEST_CASE("neither a pause nor a restart of the master wipes out attained service",
          "[master/core]") {
  Cluster cluster({1}, {.policy = kShortestFirst});
  SubmitAs(cluster, "ann", "preemptible: true ");
  cluster.Pass(absl::Hours(2));
  REQUIRE(cluster.Do(v1::ACTION_PAUSE, kFirstJob).ok());
  cluster.ObeyStops();
  SubmitAs(cluster, "ann");
  // Had this counted as waiting, the job would go before any other.
  cluster.Pass(absl::Hours(24 * 30));
  REQUIRE(cluster.Do(v1::ACTION_RESUME, kFirstJob).ok());
  SubmitAs(cluster, "ann", "preemptible: true ");
  Restart(cluster, {2});
  cluster.Ended(2, 0);
  CHECK(cluster.attempt(3).job_id() == 3);
}

TEST_CASE("a job that ran before a restart can be moved, and says so", "[master/core]") {
  Cluster cluster({2, 2});
  for (int i = 0; i < 4; ++i) SubmitAs(cluster, "ann", "preemptible: true ");
  cluster.Ended(1, 0);
  cluster.Ended(3, 0);
  Restart(cluster, {2});
  REQUIRE(cluster.Join(2, {4}).ok());
  REQUIRE(cluster.Submit("roles {container {command: 'x'} resources {slots: 2}}").ok());
  REQUIRE(cluster.stops.size() == 1);
  CHECK(cluster.attempt(cluster.stops.begin()->first).stop_reason() ==
        "moved to make room for job/5");
  cluster.ObeyStops();
  for (const int job : {2, 4, 5}) CHECK(cluster.job(job).phase() == v1::PHASE_RUNNING);
}

TEST_CASE("why names only the jobs that the asker may see", "[master/core]") {
  Cluster cluster({2});
  SubmitAs(cluster, "bob", "workspace: 'secret' ");
  REQUIRE(
      cluster
          .Flushed(cluster.core->Submit(
              {.owner = "bob",
               .items = {Submission::Jobs{test::Job(
                   "workspace: 'secret' roles {container {command: 'x'} resources {slots: 2}}")}}}))
          .ok());
  SubmitAs(cluster, "bob", "workspace: 'open' ");
  CHECK_THAT(cluster.Why(3), ContainsSubstring("reserved for job/2") &&
                                 ContainsSubstring("job/2 (bob's, has room reserved)"));
  const v1::ExplainResponse limited = *cluster.core->Explain(
      JobId{3}, [](const std::string& workspace) { return workspace == "open"; });
  CHECK_THAT(limited.explanation(), !ContainsSubstring("job/2") && !ContainsSubstring("job/1") &&
                                        ContainsSubstring("other job"));
  CHECK(limited.blockers().empty());
}

}  // namespace
}  // namespace drover::core
