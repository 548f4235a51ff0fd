#include "common/base/limits.h"

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

v1::Object ConfigMap(int64_t number, size_t bytes) {
  v1::Object object;
  object.set_key(absl::StrCat("configmap/c", number));
  (*object.mutable_entries()->mutable_values())["k"].set_data(std::string(bytes - 1, 'x'));
  return object;
}

// Commits nothing, since a store in memory would double the test's memory use.
absl::Status Add(Core& core, Submission::Item item) {
  const absl::Status status = core.Submit({.items = {std::move(item)}}).status();
  core.Settle();
  core.TakeEffects();
  return status;
}

TEST_CASE("a pod may read 8 MiB from config maps", "[master/core]") {
  const int excess = GENERATE(0, 1);
  Cluster cluster({1});
  std::string volumes;
  for (int i = 0; i < 8 + excess; ++i) {
    REQUIRE(Add(*cluster.core, ConfigMap(i, i < 8 ? limits::kMiB : 1)).ok());
    absl::StrAppend(&volumes, "{name: v", i, ", configMap: {name: c", i, "}},");
  }
  cluster.Apply("Job", "tasks: [{name: a, replicas: 1, <c volumes: [" + volumes + "]>}]");
  CHECK(cluster.starts.at(1).problem() ==
        (excess > 0 ? "its config maps and secrets come to more than 8 MiB" : ""));
}

TEST_CASE("a cluster takes two million unfinished jobs", "[.full]") {
  Cluster cluster({});
  const v1::JobSpec spec = test::Job(kOneSlot);
  for (int i = 0; i < 20; ++i) REQUIRE(Add(*cluster.core, Submission::Jobs{spec, 100'000}).ok());
  CHECK(absl::IsResourceExhausted(Add(*cluster.core, Submission::Jobs{spec})));
}

TEST_CASE("a cluster takes a million objects", "[.full]") {
  Cluster cluster({});
  int64_t accepted = 0;
  while (accepted <= 1'000'000 && Add(*cluster.core, ConfigMap(accepted, 1)).ok()) ++accepted;
  CHECK(accepted == 1'000'000);
  CHECK(Add(*cluster.core, ConfigMap(0, 2)).ok());
}

}  // namespace
}  // namespace drover::core
