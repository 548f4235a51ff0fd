#include <absl/strings/match.h>

#include "master/service/requester.h"
#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::service {
namespace {

using test::Submission;
using test::TestMaster;

TEST_CASE("every call of the API has a method and a rule", "[master/service]") {
  TestMaster master;
  CHECK(master.components().router.CheckComplete() == absl::OkStatus());
  CHECK(absl::IsInternal(
      Router(master.components().interceptor, master.components().notifier).CheckComplete()));
}

TEST_CASE("submissions that arrive together are each judged by what they refer to",
          "[master/service]") {
  TestMaster master;
  master.Must("admin", "SubmitJob", Submission());
  master.Must("admin", "SubmitJob", Submission());
  master.Must("admin", "Control", {{"reference", "job/2"}, {"action", "ACTION_CANCEL"}});
  const std::vector<std::pair<Json, std::string>> cases = {
      {{{"after", {"job/1"}}}, ""},
      {{{"after", {"job/1", "job/2"}}}, "after: job/2 was canceled"},
      {{{"after", {"experiment/1"}}}, "there is no experiment/1"},
      {{{"context_digest", std::string(64, 'a')}}, "no context was uploaded"},
      {Json::object(), ""}};
  std::vector<std::future<test::Reply>> replies;
  replies.reserve(10 * cases.size());
  for (size_t i = 0; i < 10 * cases.size(); ++i) {
    replies.push_back(std::async(std::launch::async, [&, i] {
      return master.Call("admin", "SubmitJob",
                         Submission(Json::object(), cases[i % cases.size()].first));
    }));
  }
  for (size_t i = 0; i < replies.size(); ++i) {
    const test::Reply reply = replies[i].get();
    CHECK((reply.status == 200) == cases[i % cases.size()].second.empty());
    CHECK_THAT(reply.message(), StartsWith(cases[i % cases.size()].second));
  }
}

TEST_CASE("Submit returns while the caller's token is still being read", "[master/service]") {
  TestMaster master;
  master.AddUser("ann");
  const std::unique_ptr<store::Connection> blocker =
      store::Connection::Open(master.database_options(), "test").value();
  REQUIRE(blocker->Run("BEGIN; LOCK TABLE tokens").ok());
  v1::SubmitJobRequest request;
  request.mutable_spec()->add_roles()->mutable_container()->add_command("true");
  std::promise<absl::Status> outcome;
  Requester(master.components().router, {"Bearer " + master.TokenOf("ann"), "127.0.0.1"})
      .Submit(request, [&](const auto& answer) { outcome.set_value(answer.status()); });
  REQUIRE(blocker->Run("COMMIT").ok());
  CHECK(outcome.get_future().get() == absl::OkStatus());
}

TEST_CASE("a job's variables are for its owner and admins", "[master/service]") {
  TestMaster master;
  master.AddUser("ann");
  master.AddUser("bob");
  master.Must("ann", "SubmitJob", Submission({{"environment", {{"KEY", "hunter2"}}}}));
  for (const std::string user : {"ann", "admin", "bob"})
    CHECK(absl::StrContains(master.Must(user, "GetJob", {{"id", 1}}).dump(), "hunter2") ==
          (user != "bob"));
}

TEST_CASE("an array has one reference, which lists its jobs", "[master/service]") {
  TestMaster master;
  Json request = Submission();
  CHECK(master.Must("admin", "SubmitJob", request).value("array", "").empty());
  request["array_size"] = 3;
  CHECK(master.Must("admin", "SubmitJob", request)["array"] == "array/2");
  CHECK(master.Must("admin", "SubmitJob", request)["array"] == "array/5");
  const Json jobs = master.Must("admin", "ListJobs", {{"array", "array/2"}})["jobs"];
  CHECK((jobs.size() == 3 && jobs[0]["id"] == "2" && jobs[2]["id"] == "4"));
  CHECK(master.Call("admin", "ListJobs", {{"array", "job/2"}}).status == 400);
}

TEST_CASE("an applied manifest is stored for its owner, without a secret's values",
          "[master/service]") {
  TestMaster master;
  master.AddUser("ann");
  master.AddUser("bob");
  Json job = Json::parse(
      R"({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "j"},
      "spec": {"tasks": [{"name": "t", "replicas": 1, "template": {"spec": {"containers":
        [{"name": "c", "image": "i", "env": [{"name": "KEY", "value": "hunter2"}]}]}}}]}})");
  for (const int replicas : {1, 2}) {
    job["spec"]["tasks"][0]["replicas"] = replicas;
    master.Must("ann", "Apply", test::File(job.dump()));
    CHECK(Json::parse(master.Must("ann", "GetJob", {{"id", 1}})["spec"]["origin"].value(
              "manifest_json", "")) == job);
  }
  CHECK_FALSE(absl::StrContains(master.Must("bob", "GetJob", {{"id", 1}}).dump(), "hunter2"));

  Json secret = {
      {"apiVersion", "v1"},
      {"kind", "Secret"},
      {"stringData", {{"a", "hunter2"}}},
      {"metadata", {{"name", "s"}, {"annotations", {{"tool.example/original", "hunter2"}}}}}};
  master.Must("ann", "Apply", test::File(secret.dump()));
  const auto stored = [&](const char* user) {
    return master.Must(user, "GetObject", {{"key", "secret/s"}}).value("manifest_json", "");
  };
  CHECK(stored("ann") == R"({"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"}})");
  CHECK(stored("bob").empty());
  secret["metadata"]["labels"] = {{"version", "two"}};
  master.Must("ann", "Apply", test::File(secret.dump()));
  CHECK_THAT(stored("ann"), ContainsSubstring("two"));
}

TEST_CASE("a cron stays paused when its file is applied again with a default spelled out",
          "[master/service]") {
  TestMaster master;
  const auto apply = [&](const std::string& more) {
    master.Must(
        "admin", "Apply",
        test::File(R"({apiVersion: batch.volcano.sh/v1alpha1, kind: CronJob, metadata: {name: c},
        spec: {schedule: '@daily', jobTemplate: {spec: {tasks: [{name: t, replicas: 1,
          template: {spec: {containers: [{name: c, image: i}]}}}])" +
                   more + "}}}}"));
  };
  apply("");
  master.Must("admin", "Control", {{"reference", "cronjob/c"}, {"action", "ACTION_PAUSE"}});
  apply(", maxRetry: 0");
  CHECK(master.Must("admin", "GetObject", {{"key", "cronjob/c"}})["cron"]["suspended"] == true);
}

}  // namespace
}  // namespace drover::service
