// Affinity, spread and topology in manifests, as the core carries them out.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <set>

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

// Six agents of two slots. Agents 1 and 2 are a rack, and so on, and the first two racks a block.
class RackedCluster : public Cluster {
 public:
  RackedCluster() : Cluster({}) {
    for (int agent = 0; agent < 6; ++agent) {
      v1::Hello hello;
      auto& labels = *(*hello.mutable_info() = test::Agent(absl::StrCat("node-", agent + 1), 2))
                          .mutable_labels();
      labels["rack"] = absl::StrCat(agent / 2);
      labels["block"] = absl::StrCat(agent / 4);
      hello.set_cluster_id(test::kClusterId);
      REQUIRE(Flushed(core->Connect(SessionId{agent + 1}, hello)).ok());
    }
  }

  // Returns the agents of these attempts, or with a `size` of 2 their racks.
  std::set<int> Domains(int first, int last, int size = 1) const {
    std::set<int> domains;
    for (int id = first; id <= last; ++id) domains.insert((AgentOf(id) - 1) / size);
    return domains;
  }
};

// A Volcano task whose pods have one GPU and the label app=NAME.
std::string LabelledTask(const std::string& name, int replicas, const std::string& pod_keys = "",
                         const std::string& annotations = "", const std::string& task_keys = "") {
  return absl::StrCat(
      "{name: ", name, ", replicas: ", replicas, ", template: {metadata: {labels: {app: ", name,
      "}, annotations: {", absl::StrReplaceAll(annotations, {{"~", "kueue.x-k8s.io/podset-"}}),
      "}}, spec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}], ",
      "restartPolicy: OnFailure, ", pod_keys, "}}, ", task_keys, "}");
}

std::string Required(const std::string& kind, const std::string& app,
                     const std::string& key = "kubernetes.io/hostname") {
  return absl::StrCat("affinity: {", kind,
                      ": {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: ", key,
                      ", labelSelector: {matchLabels: {app: ", app, "}}}]}}");
}

TEST_CASE("anti-affinity holds within a job, between jobs, and after the master restarts",
          "[master/formats]") {
  RackedCluster cluster;
  const std::string tasks =
      "tasks: [" + LabelledTask("w", 2, Required("podAntiAffinity", "w", "rack")) + "]";
  cluster.Apply("Job", tasks);
  CHECK(cluster.Domains(1, 2, 2).size() == 2);
  cluster.Apply("Job", tasks, "second");
  CHECK_THAT(cluster.Why(2),
             ContainsSubstring("anti-affinity by rack") && ContainsSubstring("in its way: job/1"));
  cluster.RestartMaster();
  CHECK_THAT(cluster.Why(2), ContainsSubstring("in its way: job/1"));
}

TEST_CASE("a task that starts later keeps to the constraints of its job", "[master/formats]") {
  RackedCluster cluster;
  cluster.Apply(
      "Job",
      absl::StrCat(
          "tasks: [", LabelledTask("db", 1, Required("podAntiAffinity", "far", "block")), ",",
          LabelledTask("far", 1, "", "", "dependsOn: {name: [db]}"), ",",
          LabelledTask("near", 1, Required("podAffinity", "db"), "", "dependsOn: {name: [db]}"),
          "]"));
  cluster.Started(1);
  for (const auto& [id, attempt] : cluster.store.all.attempts) {
    CHECK((attempt.role() == "far") ==
          ((cluster.AgentOf(attempt.id()) - 1) / 4 != (cluster.AgentOf(1) - 1) / 4));
    CHECK((attempt.role() != "far") == (attempt.agent() == cluster.attempt(1).agent()));
  }
  CHECK(cluster.store.all.attempts.size() == 3);
}

TEST_CASE("a spread constraint evens out racks", "[master/formats]") {
  RackedCluster cluster;
  cluster.Apply("Job", "tasks: [" +
                           LabelledTask("w", 3,
                                        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: "
                                        "rack, whenUnsatisfiable: DoNotSchedule, "
                                        "labelSelector: {matchExpressions: [{key: "
                                        "volcano.sh/job-name, operator: In, values: [j]}]}}]") +
                           "]");
  CHECK(cluster.Domains(1, 3, 2).size() == 3);
}

TEST_CASE("Volcano's tiers and Kueue's annotations name levels of the topology",
          "[master/formats]") {
  const auto [job_keys, annotations, most] = GENERATE(table<std::string, std::string, int>(
      {{"networkTopology: {mode: hard, highestTierAllowed: 1}", "", 4},
       {"networkTopology: {highestTierAllowed: 2}", "", 8},
       {"networkTopology: {highestTierAllowed: 3}", "", 12},
       {"networkTopology: {highestTierName: rack}", "", 4},
       {"networkTopology: {mode: soft, highestTierAllowed: 1}", "", 12},
       {"", "~required-topology: block", 8},
       {"", "~required-topology: kubernetes.io/hostname", 2},
       {"", "~preferred-topology: rack", 12},
       {"", "~slice-required-topology: rack, ~slice-size: '3'", 10}}));
  CAPTURE(job_keys, annotations);
  RackedCluster cluster;
  const auto apply = [&, &job_keys = job_keys, &annotations = annotations](int replicas) {
    return cluster.TryToApply(test::Manifest(
        "Job", "j", "tasks: [" + LabelledTask("w", replicas, "", annotations) + "], " + job_keys));
  };
  CHECK_THAT(MessageOf(apply(most + 1).status()), ContainsSubstring("cannot run"));
  REQUIRE(apply(most).ok());
  CHECK(std::ssize(cluster.starts) == most);
}

TEST_CASE("each partition has a rack, and a group of pod sets has one together",
          "[master/formats]") {
  RackedCluster cluster;
  SECTION("partitions") {
    cluster.Apply("Job", "tasks: [" +
                             LabelledTask("w", 6, "", "",
                                          "partitionPolicy: {totalPartitions: 2, partitionSize: 3, "
                                          "networkTopology: {highestTierAllowed: 1}}") +
                             "]");
    std::map<int, std::set<int>> racks;
    for (const auto& [id, attempt] : cluster.store.all.attempts)
      racks[attempt.rank() / 3].insert((cluster.AgentOf(attempt.id()) - 1) / 2);
    CHECK((racks.at(0).size() == 1 && racks.at(1).size() == 1));
  }
  SECTION("pod sets") {
    const auto tasks = [](const std::string& more) {
      return absl::StrCat("tasks: [", LabelledTask("a", 3, "", "~required-topology: rack" + more),
                          ",", LabelledTask("b", 2, "", "~required-topology: rack" + more), "]");
    };
    CHECK(!cluster.TryToApply(test::Manifest("Job", "j", tasks(", ~group-name: g"))).ok());
    cluster.Apply("Job", tasks(""));
  }
}

TEST_CASE("a Kueue annotation that cannot be met is an error at its key", "[master/formats]") {
  const auto [annotations, error] = GENERATE(table<std::string, std::string>(
      {{"~required-topology: rack, ~preferred-topology: block",
        "podset-preferred-topology: must not be beside"},
       {"~slice-required-topology: rack", "needs podset-slice-size"},
       {"~slice-size: '2'", "needs podset-slice-required-topology"},
       {"~slice-required-topology-constraints: '[]'", "is not supported"}}));
  CHECK_THROWS_WITH(test::Items(test::Manifest(
                        "Job", "j", "tasks: [" + LabelledTask("w", 2, "", annotations) + "]")),
                    ContainsSubstring(error));
}

TEST_CASE("a Volcano job may have hundreds of tasks", "[master/formats]") {
  Cluster cluster({250, 250});
  std::string tasks;
  for (int i = 0; i < 500; ++i) absl::StrAppend(&tasks, LabelledTask(absl::StrCat("t", i), 1), ",");
  cluster.Apply("Job",
                "tasks: [" + tasks + "], " +
                    GENERATE(std::string(), std::string("plugins: {svc: [], env: [], ssh: []}")));
  CHECK(cluster.starts.size() == 500);
}

TEST_CASE("two elastic jobs in equal queues end with equally many tasks", "[master/formats]") {
  Cluster cluster({6});
  for (const std::string name : {"a", "b"}) {
    cluster.Apply("Queue", "weight: 1", name);
    cluster.Apply(
        "Job",
        absl::StrCat("queue: ", name, ", minAvailable: 1, tasks: [", LabelledTask("w", 6), "]"),
        name);
  }
  for (int round = 0; round < 6; ++round) cluster.ObeyStops();
  for (const int job : {1, 2})
    CHECK(std::ranges::count(cluster.job(job).tasks(), v1::TASK_STATE_PENDING, &v1::Task::state) ==
          3);
  CHECK(cluster.stops.size() == 3);
}

}  // namespace
}  // namespace drover::core
