#include <thread>

#include "absl/strings/escaping.h"
#include "tests/support/catch.h"
#include "tests/support/test_master.h"

namespace drover::authz {
namespace {

constexpr char kSmallLimits[] =
    "{user_limits: {database_bytes: 100KiB, unfinished_jobs: 2}, checkpoint_storage: {type: "
    "shared_fs, host_path: /storage}}";

TEST_CASE("an unmanaged trial's logs and metrics count against its owner's limit",
          "[master/authz]") {
  test::TestMaster master(kSmallLimits);
  master.AddUser("ann");
  master.Must(
      "ann", "Apply",
      test::File("{searcher: {name: single, metric: loss}, entrypoint: x}", {{"unmanaged", true}}));
  master.Must("ann", "AddTrial", {{"experiment_id", 1}});
  master.Must("ann", "Track", {{"job_id", 1}, {"start", true}});
  const Json log = {{"job_id", 1}, {"log", absl::Base64Escape(std::string(150'000, 'x'))}};
  master.Must("ann", "Track", log);
  CHECK_THAT(master.Call("ann", "Track", log).message(),
             ContainsSubstring("user_limits.database_bytes"));
  Json values;
  for (int i = 0; i < 900; ++i) values[absl::StrCat("m", i)] = i;
  CHECK_THAT(
      master.Call("ann", "Track", {{"job_id", 1}, {"entry", {{"training", values}}}}).message(),
      ContainsSubstring("user_limits.database_bytes"));
  values = Json::object();
  for (int i = 0; i < 100; ++i) values[absl::StrCat("m", i)] = i;
  master.Must("ann", "Track", {{"job_id", 1}, {"entry", {{"validation", values}}}});
  CHECK(store::CountStoredBytes(master.components().database).value()["ann"].database_bytes() >
        150'000 + 100 * 50);
  master.Must("ann", "Track", {{"job_id", 1}, {"exit_code", 0}});
  CHECK(master.Call("ann", "Track", {{"job_id", 1}, {"start", true}}).status != 200);
}

TEST_CASE("a cron skips its firings while its owner is over a limit", "[master/authz]") {
  test::TestMaster master(kSmallLimits);
  master.AddUser("ann");
  master.Must(
      "ann", "Apply",
      test::File(R"({apiVersion: batch.volcano.sh/v1alpha1, kind: CronJob, metadata: {name: c},
      spec: {schedule: '@every 1s', jobTemplate: {spec: {tasks: [{name: t, replicas: 1,
        template: {spec: {containers: [{name: c, image: i}]}}}]}}}})"));
  const auto await_skip = [&](const std::string& cause) {
    std::string skipped;
    for (int tries = 0; tries < 1200 && skipped.find(cause) == std::string::npos; ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      REQUIRE(master.components().quota.Recount(/*factor=*/0).ok());
      skipped = master.Must("ann", "GetObject", {{"key", "cronjob/c"}})["cron_status"].value(
          "skipped", "");
    }
    CHECK_THAT(skipped, ContainsSubstring(cause));
  };
  await_skip("user_limits.unfinished_jobs");
  REQUIRE(master.components().database.Query("UPDATE jobs SET file_bytes = 1e15").ok());
  await_skip("user_limits.storage_bytes");
}

}  // namespace
}  // namespace drover::authz
