#include <absl/strings/escaping.h>

#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::api {
namespace {

using test::TestMaster;

TEST_CASE("every call is described, and needs a token", "[master/api/http]") {
  TestMaster master;
  const Json paths = master.Http("", "GET", "/openapi.json").body["paths"];
  const auto& calls = *v1::Done::descriptor()->file()->service(0);
  CHECK(std::ssize(paths) == calls.method_count());
  for (int i = 0; i < calls.method_count(); ++i) {
    const std::string name(calls.method(i)->name());
    CAPTURE(name);
    CHECK(paths.contains("/v1/" + name));
    if (name == "Attach") continue;  // It needs a WebSocket.
    const char* type = name == "UploadContext" ? "application/octet-stream" : "application/json";
    CHECK(master.Http("", "POST", "/v1/" + name, "{}", type).status == 401);
  }
}

TEST_CASE("a mistake in a request is named", "[master/api/http]") {
  TestMaster master;
  const test::Reply missing = master.Call("admin", "GetJob", {{"id", 999}});
  CHECK(std::tuple(missing.status, missing.message()) == std::tuple(404, "there is no job/999"));
  CHECK(master.Call("admin", "StreamLogs", {{"job_id", 999}}).status == 404);
  const test::Reply misspelt = master.Call("admin", "GetJob", {{"di", 1}});
  CHECK(misspelt.status == 400);
  CHECK_THAT(misspelt.message(), ContainsSubstring("di"));

  std::string nested;
  for (int i = 0; i < 5000; ++i) nested += R"({"spec":)";
  for (const std::string& body : std::vector<std::string>{"{", "[]", "\xff", nested})
    CHECK(master.Http("admin", "POST", "/v1/SubmitJob", body).status == 400);
  CHECK_THAT(master.Http("admin", "POST", "/v1/Logout", "{}", "text/plain").message(),
             ContainsSubstring("content type"));
  CHECK(master.Http("admin", "GET", "/v1/Logout").status == 405);
  CHECK(master.Http("admin", "GET", "/v1/ListJobs?page=1&page.size=1").status == 400);
  CHECK(master.Http("admin", "GET", "/v1/Nothing").status == 404);
}

TEST_CASE("a read takes its fields from the query", "[master/api/http]") {
  TestMaster master;
  for (int i = 0; i < 3; ++i) master.Must("admin", "SubmitJob", test::Submission());
  const Json page =
      master
          .Http("admin", "GET", "/v1/ListJobs?page.size=1&page.token=1&filter.phases=PHASE_QUEUED")
          .body;
  CHECK(page["jobs"].size() == 1);
  CHECK(std::tuple(page["jobs"][0]["id"], page["next_page_token"]) ==
        std::tuple(Json("2"), Json("2")));
}

TEST_CASE("guessing a password is throttled on every route", "[master/api/http]") {
  test::TestMaster master;
  master.AddUser("ann", {{"password", "long enough"}});
  for (const char* user : {"ann", "nobody"}) {
    std::vector<int> statuses(7);
    for (int& status : statuses)
      status = master.Call("", "Login", {{"user", user}, {"password", "a guess"}}).status;
    CHECK(statuses == std::vector{401, 401, 401, 401, 401, 429, 429});
  }
  const HttpRequest basic = {
      .method = "GET",
      .path = "/v1/GetCluster",
      .headers = {{"authorization", "Basic " + absl::Base64Escape("ann:long enough")}},
      .address = "127.0.0.1"};
  CHECK(master.components().routes.Answer(basic).status == 429);
  CHECK(master.Call("ann", "GetCluster").status == 200);
}

TEST_CASE("other origins are answered only with enable_cors", "[master/api/http]") {
  const bool enabled = GENERATE(false, true);
  test::TestMaster master(enabled ? "enable_cors: true" : "{}");
  const HttpResponse response =
      master.components().routes.Answer({.method = "OPTIONS",
                                         .path = "/v1/GetCluster",
                                         .headers = {{"origin", "http://127.0.0.2"}},
                                         .address = "127.0.0.1"});
  CHECK((response.status == 204) == enabled);
  CHECK(response.headers.contains("access-control-allow-origin") == enabled);
}

}  // namespace
}  // namespace drover::api
