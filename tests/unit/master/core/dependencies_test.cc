#include "common/model/dependency.h"
#include "tests/support/catch.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

TEST_CASE("a dependency's kind decides which ends let a job start", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster.Submit(kOneSlot).ok());
  for (const char* after : {"job/1", "any:job/1", "failed:job/1"})
    REQUIRE(cluster.Submit(absl::StrCat("after: '", after, "' ", kOneSlot)).ok());
  CHECK_THAT(cluster.Why(4), ContainsSubstring("it waits for job/1 to fail"));
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1}).ok());

  std::string expected;
  SECTION("completed") {
    cluster.Ended(1, 0);
    expected = "running running canceled ";
  }
  SECTION("failed") {
    cluster.Ended(1, 1);
    expected = "canceled running running ";
  }
  SECTION("canceled") {
    REQUIRE(cluster.Do(v1::ACTION_CANCEL, kFirstJob).ok());
    cluster.ObeyStops();
    expected = "canceled running canceled ";
  }
  std::string phases;
  for (const int id : {2, 3, 4}) phases += PhaseName(cluster.job(id).phase()) + " ";
  CHECK(phases == expected);
}

TEST_CASE("an array keeps its limit, and is awaited as a whole", "[master/core]") {
  Cluster cluster({4});
  REQUIRE(cluster
              .Flushed(cluster.core->Submit(
                  {.items = {Submission::Jobs{test::Job(absl::StrCat("array_limit: 2 ", kOneSlot)),
                                              3}}}))
              .ok());
  for (const char* after : {"array/1", "any:array/1", "failed:array/1"}) {
    const v1::JobSpec spec = test::Job(absl::StrCat("after: '", after, "' ", kOneSlot));
    Submission submission = {.items = {Submission::Jobs{spec}}};
    submission.arrays[kFirstJob].unfinished = true;
    REQUIRE(cluster.Flushed(cluster.core->Submit(submission)).ok());
  }
  const auto phases = [&] {
    std::string text;
    for (int id = 1; id <= 6; ++id) text += PhaseName(cluster.job(id).phase())[0];
    return text;
  };
  CHECK(phases() == "rrqqqq");
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1, 2}).ok());
  CHECK(phases() == "rrqqqq");
  cluster.Ended(2, 1);
  CHECK(phases().starts_with("rfr"));
  CHECK(phases().ends_with("qq"));
  cluster.Ended(1, 0);
  cluster.Ended(3, 0);
  CHECK(phases() == "cfccrr");
  CHECK(cluster.job(4).phase() == v1::PHASE_CANCELED);
}

TEST_CASE("a task that outlives its job holds no turn in its array", "[master/core]") {
  Cluster cluster({4});
  const v1::JobSpec spec = test::Job(R"(array_limit: 1
      roles { name: "a" resources { slots: 1 } } roles { name: "b" outlives_job: true }
      policies { event: EVENT_ROLE_COMPLETED action: ACTION_COMPLETE })");
  REQUIRE(cluster.Flushed(cluster.core->Submit({.items = {Submission::Jobs{spec, 2}}})).ok());
  cluster.Ended(1, 0);
  cluster.Ended(3, 0);
  CHECK(cluster.job(2).phase() == v1::PHASE_COMPLETED);
}

TEST_CASE("a dependency is written in one way, and a wrong kind is named", "[master/core]") {
  CHECK(Dependency::Parse("ok:trial/3")->ToString() == "job/3");
  CHECK(Dependency::Parse("any:experiment/3")->ToString() == "any:experiment/3");
  CHECK_THAT(MessageOf(Dependency::Parse("notok:job/3").status()),
             ContainsSubstring("ok:, any: or failed:"));
  CHECK_FALSE(Dependency::Parse("any:any:job/3").ok());
}

}  // namespace

}  // namespace drover::core
