#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>
#include <vector>

#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

TEST_CASE("a TFJob succeeds by its chief, by worker 0 or by all workers", "[master/formats]") {
  const auto [keys, deciding] =
      GENERATE(table<std::string, std::vector<int>>({{"CHIEF: {<tensorflow>}}", {2, 3, 1}},
                                                     {"master: {<tensorflow>}}", {2, 3, 1}},
                                                     {"Evaluator: {<tensorflow>}}", {2, 3, 1, 4}},
                                                     {"}", {1}},
                                                     {"}, successPolicy: AllWorkers", {1, 2}}}));
  CAPTURE(keys);
  Cluster cluster({4});
  cluster.Apply(
      "TFJob", "tfReplicaSpecs: {ps: {<tensorflow>}, wOrKeR: {replicas: 2, <tensorflow>}, " + keys);
  for (const int attempt : deciding) {
    CHECK(cluster.job().phase() == (attempt == 4 ? v1::PHASE_COMPLETING : v1::PHASE_RUNNING));
    cluster.Ended(attempt, 0);
  }
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
}

TEST_CASE("a restart policy decides by the exit code", "[master/formats]") {
  const auto [version, policy, code, restarts] =
      GENERATE(table<std::string, std::string, int, bool>({{"v1", "Never", 137, false},
                                                           {"v1", "OnFailure", 1, true},
                                                           {"v1", "OnFailure", 0, false},
                                                           {"v1", "Always", 0, true},
                                                           {"v1", "ExitCode", 127, false},
                                                           {"v1", "ExitCode", 139, true},
                                                           {"v1beta2", "ExitCode", 139, false},
                                                           {"v1beta2", "ExitCode", 137, true}}));
  CAPTURE(version, policy, code);
  Cluster cluster({1});
  const std::string manifest = test::Manifest(
      "TFJob", "j", "tfReplicaSpecs: {Worker: {restartPolicy: " + policy + ", <tensorflow>}}");
  REQUIRE(cluster.TryToApply(absl::StrReplaceAll(manifest, {{"v1", version}})).ok());
  cluster.Ended(1, code);
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.job().phase() == (restarts    ? v1::PHASE_RUNNING
                                  : code == 0 ? v1::PHASE_COMPLETED
                                              : v1::PHASE_FAILED));
}

TEST_CASE("suspend and the deadline work flat and under runPolicy", "[master/formats]") {
  const bool flat = GENERATE(false, true);
  Cluster cluster({1});
  const auto apply = [&](const char* suspend) {
    const std::string keys = absl::StrCat("activeDeadlineSeconds: 60, suspend: ", suspend);
    cluster.Apply("TFJob", "tfReplicaSpecs: {Worker: {<tensorflow>}}, " +
                               (flat ? keys : "runPolicy: {" + keys + "}"));
  };
  apply("true");
  cluster.Pass(absl::Hours(1));
  CHECK(cluster.job().phase() == v1::PHASE_PAUSED);
  apply("false");
  cluster.Pass(absl::Seconds(59));
  CHECK(cluster.job().phase() == v1::PHASE_RUNNING);
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.job().phase() == v1::PHASE_FAILING);
}

TEST_CASE("an elastic job grows into idle slots, and shrinks before anything is preempted",
          "[master/formats]") {
  const auto policy = static_cast<scheduler::Policy>(GENERATE(0, 1, 2));
  Cluster cluster({4}, {.policy = policy, .priority_preemption = true});
  REQUIRE(cluster.Submit("priority: 99 preemptible: true roles { resources { slots: 2 } }").ok());
  cluster.Apply("PyTorchJob", R"(elasticPolicy: {minReplicas: 1, maxReplicas: 4},
                                 pytorchReplicaSpecs: {Worker: {<pytorch>}})");
  CHECK(cluster.Attempts(2) == "1100");
  CHECK_THAT(cluster.Why(2), ContainsSubstring("takes only idle room"));
  if (GENERATE(false, true)) {
    cluster.RestartMaster();
    REQUIRE(cluster.Join(1, {1, 2, 3}).ok());
  }
  REQUIRE(cluster.Submit(kOneSlot).ok());
  CHECK((cluster.stops.size() == 1 && cluster.stops.contains(3)));
  cluster.ObeyStops();
  CHECK(cluster.job(3).phase() == v1::PHASE_RUNNING);
  cluster.Ended(1, 0);
  cluster.Ended(4, 0);
  CHECK(cluster.Attempts(2) == "1211");
  CHECK(cluster.job(2).restarts() == 0);
}

TEST_CASE("a priority class with a larger value goes first", "[master/formats]") {
  Cluster cluster({1}, {.policy = scheduler::Policy::kPriority});
  REQUIRE(cluster.Submit(kOneSlot).ok());
  for (const std::string value : {"-5", "1001", "1000", "1000000000"}) {
    REQUIRE(cluster
                .TryToApply(absl::StrCat("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, "
                                         "metadata: {name: c",
                                         value, "}, value: ", value, "}"))
                .ok());
    cluster.Apply("TFJob",
                  "tfReplicaSpecs: {Worker: {<tensorflow priorityClassName: c" + value + ">}}",
                  "j" + value);
  }
  std::vector<int64_t> order;
  for (int attempt = 1; attempt < 5; ++attempt) {
    cluster.Ended(attempt, 0);
    order.push_back(cluster.starts.at(attempt + 1).job_id());
  }
  CHECK(order == std::vector<int64_t>{5, 3, 4, 2});
}

std::string RuntimeFor(const std::string& policy) {
  return test::Manifest("ClusterTrainingRuntime", "r", "mlPolicy: {" + policy + R"(},
      template: {spec: {replicatedJobs: [{name: node, template: {
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
          spec: {<node>}}}]}})");
}

TEST_CASE("a runtime's framework decides what a TrainJob's nodes are told", "[master/formats]") {
  const auto [policy, name, value] = GENERATE(table<std::string, std::string, std::string>(
      {{"", "PET_NNODES", "(none)"},
       {"", "JOB_COMPLETION_INDEX", "1"},
       {"torch: {}", "PET_NPROC_PER_NODE", "auto"},
       {"xgboost: {}", "DMLC_TRACKER_URI", "j-node-0-0.j"},
       {"xgboost: {}", "DMLC_NUM_WORKER", "2"},
       {"tensorflow: {}", "TF_CONFIG",
        R"({"cluster":{"worker":["j-node-0-0.j:2222","j-node-0-1.j:2222"]},)"
        R"x("task":{"index":$(DROVER_REPLICA),"type":"worker"}})x"}}));
  Cluster cluster({2});
  const std::string job =
      test::Manifest("TrainJob", "j", "runtimeRef: {name: r}, trainer: {numNodes: 2}");
  REQUIRE(cluster.TryToApply(job + RuntimeFor(policy)).ok());
  CHECK(cluster.PodVariable(2, name) == value);
}

TEST_CASE("a runtime knows the jobs that use it, and outlasts them", "[master/formats]") {
  Cluster cluster({1});
  const std::string key = "clustertrainingruntime/r";
  REQUIRE(
      cluster.TryToApply(RuntimeFor("") + test::Manifest("TrainJob", "j", "runtimeRef: {name: r}"))
          .ok());
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1}).ok());
  CHECK(cluster.core->Object(key)->used_by(0) == "job/1");
  CHECK_FALSE(cluster.core->DeleteObject(key, "ann").ok());
  cluster.Ended(1, 0);
  CHECK(cluster.core->DeleteObject(key, "ann").ok());
}

TEST_CASE("a bad manifest is refused with its line, its key and the cause", "[master/formats]") {
  const auto [kind, spec, error] = GENERATE(table<std::string, std::string, std::string>({
      {"TFJob", "tfReplicaSpecs: {Workr: {<tensorflow>}}", "did you mean Worker"},
      {"TFJob", "tfReplicaSpecs: {Worker: {<other>}}", "no container named tensorflow"},
      {"TFJob", "tfReplicaSpecs: {Chief: {replicas: 2, <tensorflow>}}", "replicas: must be 1"},
      {"TFJob", "tfReplicaSpecs: {Worker: {replicas: 1025, <tensorflow>}}", "1024"},
      {"TFJob", "tfReplicaSpecs: {PS: {<tensorflow hostNetwork: true>}, Worker: {<tensorflow>}}",
       "hostNetwork must be the same"},
      {"TFJob", "tfReplicaSpecs: {Worker: {<tensorflow volumes: [{name: v, nfs: {path: /}}]>}}",
       "nfs: is not supported"},
      {"TFJob", "tfReplicaSpecs: {Worker: {<tensorflow nodeSelecter: {a: b}>}}",
       "did you mean nodeSelector"},
      {"TFJob",
       "backoffLimit: 1, runPolicy: {backoffLimit: 2}, tfReplicaSpecs: {PS: {<tensorflow>}}",
       "differs from the same key"},
      {"MPIJob", "mpiReplicaSpecs: {Worker: {<c>}}", "must have a Launcher"},
      {"MPIJob", "mpiReplicaSpecs: {Launcher: {replicas: 2, <c>}}", "replicas: must be 1"},
      {"XGBoostJob", "xgbReplicaSpecs: {Worker: {<xgboost>}}", "must have a Master"},
      {"JAXJob", "jaxReplicaSpecs: {Master: {<jax>}}", "must be one of Worker"},
      {"PaddleJob", "paddleReplicaSpecs: {Worker: {<other>}}", "no container named paddle"},
      {"Job", "minAvailable: 2, tasks: [{replicas: 1, <c>}]", "minAvailable must not be greater"},
      {"Job", "plugins: {shh: []}, tasks: [{<c>}]", "unable to find job plugin"},
      {"Job", "policies: [{action: AbortJob}], tasks: [{<c>}]", "either events or an exitCode"},
      {"Job", "tasks: [{name: a, replicas: 1, dependsOn: {name: [a]}, <c>}]", "start_after"},
      {"Cron", "schedule: '0 25 * * *', template: {workload: {apiVersion: v1, kind: Secret}}",
       "\"Secret\" is not supported"},
  }));
  CHECK_THROWS_WITH(test::Items(test::Manifest(kind, "j", spec)),
                    StartsWith("test:5:") && ContainsSubstring(error));
}

}  // namespace
}  // namespace drover::core
