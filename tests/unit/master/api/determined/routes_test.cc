#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::determined {
namespace {

using test::TestMaster;

TEST_CASE("a user logs in with Determined's hash of their password", "[master/api/determined]") {
  TestMaster master;
  master.AddUser("ann", {{"password", "long enough"}});
  const auto log_in = [&](const std::string& password) {
    const Json body = {
        {"username", "ann"}, {"password", auth::Prehash(password)}, {"isHashed", true}};
    return master.Http("", "POST", "/api/v1/auth/login", body.dump());
  };
  CHECK(log_in("another").status == 401);
  CHECK(log_in("long enough").body["user"]["username"] == "ann");
  CHECK(master.Http("ann", "GET", "/api/v1/me").body["user"]["admin"] == false);
  CHECK(master.Http("", "GET", "/api/v1/me").status == 401);
}

TEST_CASE("a template is made once, and only its owner deletes it", "[master/api/determined]") {
  TestMaster master;
  master.AddUser("ann");
  master.AddUser("bob");
  const std::string path = "/api/v1/templates/small";
  const std::string body =
      Json{{"name", "small"}, {"config", {{"max_restarts", 1}}}, {"workspaceId", 1}}.dump();
  CHECK(master.Http("ann", "POST", path, body).status == 200);
  CHECK(master.Http("bob", "POST", path, body).status == 409);
  CHECK(master.Http("bob", "GET", path).body["template"]["config"]["max_restarts"] == 1);
  CHECK(master.Http("bob", "DELETE", path).status != 200);
  CHECK(master.Http("ann", "DELETE", path).status == 200);
  CHECK(master.Http("ann", "GET", path).status == 404);
}

TEST_CASE("an experiment's phase is shown and changed in Determined's terms",
          "[master/api/determined]") {
  TestMaster master("checkpoint_storage: {type: shared_fs, host_path: /storage}");
  const Json request = {{"config", "{entrypoint: 'true', searcher: {name: single, metric: loss}}"},
                        {"activate", false}};
  REQUIRE(master.Http("admin", "POST", "/api/v1/experiments", request.dump()).message().empty());
  const auto state = [&] {
    return master.Http("admin", "GET", "/api/v1/experiments/1").body["experiment"]["state"];
  };
  CHECK(state() == "STATE_PAUSED");
  master.Http("admin", "POST", "/api/v1/experiments/1/activate");
  CHECK(state() == "STATE_QUEUED");
  CHECK(master.Http("admin", "POST", "/api/v1/experiments/1/archive").status == 400);
  master.Http("admin", "POST", "/api/v1/experiments/1/kill");
  CHECK(state() == "STATE_CANCELED");
  CHECK(master.Http("admin", "POST", "/api/v1/experiments/1/archive").status == 200);
}

TEST_CASE("a generic task has a state", "[master/api/determined]") {
  TestMaster master;
  const Json request = {{"config", "entrypoint: ['true']"}};
  const std::string task =
      "/api/v1/tasks/" + master.Http("admin", "POST", "/api/v1/generic-tasks", request.dump())
                             .body["taskId"]
                             .get<std::string>();
  const auto state = [&] { return master.Http("admin", "GET", task).body["task"]["taskState"]; };
  CHECK(state() == "GENERIC_TASK_STATE_ACTIVE");
  master.Http("admin", "POST", task + "/pause");
  CHECK(state() == "GENERIC_TASK_STATE_PAUSED");
}

TEST_CASE("a submission leaves its request's thread before it needs SQL",
          "[master/api/determined]") {
  const std::string path =
      GENERATE("/api/v1/experiments", "/api/v1/experiments/continue", "/api/v1/generic-tasks",
               "/api/v1/commands", "/api/v1/notebooks", "/v1/ContinueExperiment", "/v1/Apply");
  TestMaster master;
  const auto wakes = std::make_shared<BlockingQueue<bool>>();
  const api::HttpRequest request = {
      .method = "POST",
      .path = path,
      .headers = {{"authorization", "Bearer " + master.TokenOf("admin")},
                  {"content-type", "application/json"}},
      .body = "{}",
      .wake = [wakes] { wakes->Put(true); }};
  const api::HttpResponse response = master.components().routes.Answer(request);
  REQUIRE(response.pending);
  wakes->Take();
  CHECK(response.pending().has_value());
}

TEST_CASE("a pool's scheduler has a type that Determined knows", "[master/api/determined]") {
  TestMaster master("resource_manager: {scheduler: {type: shortest_first}}");
  CHECK(master.Http("admin", "GET", "/api/v1/resource-pools")
            .body["resourcePools"][0]["schedulerType"] == "SCHEDULER_TYPE_FAIR_SHARE");
}

TEST_CASE("a route that is not served says so, in Determined's form", "[master/api/determined]") {
  const test::Reply reply = TestMaster().Http("admin", "GET", "/api/v1/nothing");
  CHECK(std::tuple(reply.status, reply.body["error"]["reason"]) ==
        std::tuple(501, Json("UNIMPLEMENTED")));
}

}  // namespace
}  // namespace drover::determined
