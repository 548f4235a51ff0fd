// Queues, order, dependencies, time limits and closed slots, as the core carries them out.

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "common/base/time.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

absl::Status SetQueue(Cluster& cluster, const std::string& text) {
  return cluster
      .Flushed(cluster.core->SetQueue(Parsed<v1::SetQueueRequest>("pool: 'default' " + text)))
      .status();
}

absl::Status Move(Cluster& cluster, int64_t job, const std::string& text) {
  return cluster.Flushed(cluster.core->Move(JobId{job}, Parsed<v1::MoveRequest>(text))).status();
}

void SetAgent(Cluster& cluster, v1::Availability availability, const std::string& text) {
  auto request = Parsed<v1::SetAvailabilityRequest>(text);
  request.set_availability(availability);
  REQUIRE(cluster.Flushed(cluster.core->SetAvailability(request, "ann")).ok());
}

void SubmitJobs(Cluster& cluster, int count, const std::string& more = "") {
  for (int i = 0; i < count; ++i) REQUIRE(cluster.Submit(more + " " + kOneSlot).ok());
}

// Ends single-task jobs one after the other, and returns the order in which they started.
std::vector<int64_t> OrderOfStarts(Cluster& cluster) {
  std::vector<int64_t> jobs;
  for (int64_t attempt = 1; cluster.starts.contains(attempt); ++attempt) {
    jobs.push_back(cluster.starts.at(attempt).job_id());
    cluster.Ended(attempt, 0);
  }
  return jobs;
}

TEST_CASE("a gang that loses a member gets the freed room or gives back all that it holds",
          "[master/core]") {
  const auto policy = GENERATE(scheduler::Policy::kFairShare, scheduler::Policy::kPriority,
                               scheduler::Policy::kRoundRobin);
  const std::string action = GENERATE("ACTION_RESTART_TASK", "ACTION_RESTART_JOB");
  const bool spare_node = GENERATE(false, true);
  CAPTURE(policy, action, spare_node);
  Cluster cluster({2, 2, 2}, {.policy = policy});
  if (!spare_node) SetAgent(cluster, v1::AVAILABILITY_DRAINING, "agent: 'node-3'");
  REQUIRE(cluster
              .Submit("policies { event: EVENT_TASK_LOST action: " + action +
                      " } roles { replicas: 2 resources { slots: 2 } }")
              .ok());
  SetAgent(cluster, v1::AVAILABILITY_DISABLED, "agent: 'node-2'");

  // Small jobs keep arriving, and each runs for a minute.
  const auto tasks_of_gang = [&] {
    return std::ranges::count_if(cluster.store.all.attempts, [](const auto& entry) {
      return entry.second.job_id() == 1 && !entry.second.has_exit();
    });
  };
  const auto run_small_jobs = [&] {
    for (int minute = 0; minute < 4; ++minute) {
      SubmitJobs(cluster, 3);
      for (const auto& [id, attempt] : std::map(cluster.store.all.attempts)) {
        if (attempt.has_exit()) continue;
        if (attempt.has_kill_time()) cluster.Stopped(Raw(id));
        if (attempt.job_id() != 1) cluster.Ended(Raw(id), 0);
      }
      cluster.Pass(absl::Minutes(1));
    }
  };
  run_small_jobs();
  CHECK(tasks_of_gang() == (spare_node ? 2 : 0));
  SetAgent(cluster, v1::AVAILABILITY_ENABLED, "agent: 'node-2'");
  run_small_jobs();
  CHECK(tasks_of_gang() == 2);
  CHECK(cluster.job().restarts() == 0);
}

TEST_CASE("draining lets tasks finish, and disabling a slot moves only its task", "[master/core]") {
  Cluster cluster({2});
  SubmitJobs(cluster, 3);
  SetAgent(cluster, v1::AVAILABILITY_DRAINING, "agent: 'node-1'");
  cluster.Ended(1, 0);
  CHECK((cluster.stops.empty() && cluster.starts.size() == 2));
  CHECK_THAT(cluster.Why(3), ContainsSubstring("1 is draining or disabled"));

  SetAgent(cluster, v1::AVAILABILITY_ENABLED, "agent: 'node-1'");
  SetAgent(cluster, v1::AVAILABILITY_DISABLED, "agent: 'node-1' slots: 1 reason: 'fan'");
  CHECK((cluster.stops.contains(2) && !cluster.stops.contains(3)));
  cluster.Stopped(2);
  CHECK(cluster.job(2).reason() == "slot 1 of node-1 was disabled by ann: fan");

  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {3}).ok());
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.starts.size() == 3);
  cluster.Ended(3, 0);
  CHECK(cluster.starts.at(4).slots(0) == 0);
  CHECK(cluster.job(2).restarts() == 0);
}

TEST_CASE("a fault closes a slot once, and the crash that it causes costs no restart",
          "[master/core]") {
  Cluster cluster({2});
  SubmitJobs(cluster, 1);
  v1::Health health;
  (*health.mutable_faults())[test::Agent("node-1", 2).devices(0).uuid()] = "Xid 79";
  cluster.core->Health(SessionId{1}, health);
  cluster.Ended(1, 1);
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.starts.at(2).slots(0) == 1);
  CHECK(cluster.job().restarts() == 0);

  SetAgent(cluster, v1::AVAILABILITY_ENABLED, "agent: 'node-1' slots: 0");
  cluster.core->Health(SessionId{1}, health);
  SubmitJobs(cluster, 1);
  CHECK(cluster.starts.at(3).slots(0) == 0);
}

TEST_CASE("a job starts after those it waits for, and is canceled if one does not complete",
          "[master/core]") {
  Cluster cluster({4});
  SubmitJobs(cluster, 2);
  SubmitJobs(cluster, 1, "after: ['job/1', 'job/2']");
  SubmitJobs(cluster, 1, "after: 'job/3'");
  cluster.Ended(1, 0);
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {2}).ok());
  CHECK_THAT(cluster.Why(3), ContainsSubstring("it waits for job/2 to complete"));
  SECTION("completed") {
    cluster.Ended(2, 0);
    CHECK((cluster.starts.size() == 3 && cluster.starts.at(3).job_id() == 3));
  }
  SECTION("failed") {
    cluster.Ended(2, 1);
    CHECK(cluster.job(3).reason() == "job/2 failed, and it had to complete first");
    CHECK(cluster.job(4).phase() == v1::PHASE_CANCELED);
  }
}

TEST_CASE("a time limit ends a job, and tells the next one when it starts", "[master/core]") {
  Cluster cluster({1});
  SubmitJobs(cluster, 2, "time_limit { seconds: 600 } grace_period { seconds: 5 }");
  CHECK(FromProto(cluster.core->Explain(JobId{2})->estimated_start()) ==
        FromProto(cluster.job().start_time()) + absl::Seconds(605));
  cluster.Started(1);
  cluster.Pass(absl::Seconds(599));
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1}).ok());
  CHECK(cluster.stops.empty());
  cluster.Pass(absl::Seconds(1));
  cluster.Stopped(1);
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
  CHECK(cluster.job().exit_code() == 124);
  CHECK(cluster.starts.at(2).job_id() == 2);
}

TEST_CASE("moves change the order under every scheduler, and survive a restart", "[master/core]") {
  Cluster cluster({1},
                  {.policy = GENERATE(scheduler::Policy::kFairShare, scheduler::Policy::kPriority,
                                      scheduler::Policy::kRoundRobin)});
  SubmitJobs(cluster, 6);
  REQUIRE(Move(cluster, 6, "front: true").ok());
  REQUIRE(Move(cluster, 2, "back: true").ok());
  REQUIRE(Move(cluster, 5, "before: 'job/4'").ok());
  CHECK_THAT(cluster.Why(5), ContainsSubstring("position 3 of 5"));
  if (GENERATE(false, true)) {
    cluster.RestartMaster();
    REQUIRE(cluster.Join(1, {1}).ok());
  }
  CHECK(OrderOfStarts(cluster) == std::vector<int64_t>{1, 6, 3, 5, 4, 2});
}

TEST_CASE("queues are kept, refuse work while closed, and go only when empty", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(SetQueue(cluster, "name: 'lab' cap { of { key: 'slots' value: 1 } }").ok());
  REQUIRE(SetQueue(cluster, "name: 'team' parent: 'lab'").ok());
  CHECK_THAT(MessageOf(SetQueue(cluster, "name: 'lab' parent: 'team'")),
             ContainsSubstring("its parent"));
  CHECK_THAT(MessageOf(cluster.Submit("queue: 'taem' roles {}").status()),
             ContainsSubstring("did you mean team"));
  SubmitJobs(cluster, 2, "queue: 'team'");
  REQUIRE(SetQueue(cluster, "name: 'lab' closed: true").ok());

  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1}).ok());
  CHECK_THAT(cluster.Why(2), ContainsSubstring("queue lab is capped at 1 slot"));
  CHECK_THAT(MessageOf(cluster.Submit("queue: 'team' roles {}").status()),
             ContainsSubstring("lab of pool default is closed"));
  const auto remove = [&] {
    return cluster.Flushed(
        cluster.core->DeleteQueue(Parsed<v1::DeleteQueueRequest>("pool: 'default' name: 'team'")));
  };
  CHECK(absl::IsFailedPrecondition(remove()));
  CHECK_THAT(MessageOf(Move(cluster, 1, "queue: 'default'")),
             ContainsSubstring("has running tasks"));
  REQUIRE(Move(cluster, 2, "queue: 'default'").ok());
  CHECK(cluster.starts.at(2).job_id() == 2);
  cluster.Ended(1, 0);
  REQUIRE(remove().ok());
  cluster.RestartMaster();
  CHECK(cluster.core->Queues("default").size() == 2);
}

}  // namespace
}  // namespace drover::core
