// What Kubeflow's, Volcano's and Kueue's controllers do with a job, and say of it.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <map>
#include <string>
#include <vector>

#include "master/formats/documents.h"
#include "master/plugins/plugin.h"
#include "master/plugins/pod_labels.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

constexpr char kChiefAndEvaluator[] =
    "tfReplicaSpecs: {Chief: {<tensorflow>}, Evaluator: {<tensorflow>}}";

// Adds keys to the metadata of the job "j", and to that of its first `templates` pod templates.
std::string WithMetadata(const std::string& kind, const std::string& spec,
                         const std::string& of_job, const std::string& of_pods = "",
                         int templates = 9) {
  std::string text = absl::StrReplaceAll(test::Manifest(kind, "j", spec),
                                         {{"{name: j}", "{name: j, " + of_job + "}"}});
  for (size_t at = 0; templates-- > 0 && (at = text.find("{spec: {con", at)) != std::string::npos;)
    text.insert(at + 1, "metadata: {" + of_pods + "}, ");
  return text;
}

struct TranslatedJob {
  explicit TranslatedJob(const std::string& manifests) {
    Diagnostics diagnostics;
    const auto documents = formats::ReadDocuments(manifests, "test", diagnostics);
    REQUIRE(MessageOf(diagnostics.status()).empty());
    for (const formats::Document& document : documents) {
      if (const auto* job = std::get_if<v1::JobSpec>(&document.content)) spec = *job;
    }
    warnings = absl::StrJoin(diagnostics.warnings(), "\n");
  }

  v1::JobSpec spec;
  std::string warnings;
};

Json ManifestStatus(const Cluster& cluster) {
  v1::GetJobResponse found;
  *found.mutable_job() = cluster.job();
  *found.mutable_spec() = *cluster.store.all.job_specs.at(cluster.job().spec_digest());
  for (const auto& [id, attempt] : cluster.store.all.attempts) *found.add_attempts() = attempt;
  return plugins::StatusOf(found);
}

// Returns the conditions' types in order, with "!" before those that are false.
std::string ConditionTypes(const Cluster& cluster) {
  const Json status = ManifestStatus(cluster);
  std::vector<std::string> types;
  for (const Json& condition : status["conditions"])
    types.push_back((condition["status"] == "False" ? "!" : "") +
                    condition.value("type", condition["status"].get<std::string>()));
  return absl::StrJoin(types, " ");
}

TEST_CASE("a TFJob waits a while for its evaluator", "[master/formats]") {
  const auto [annotations, seconds] = GENERATE(
      table<std::string, int>({{"", 600}, {"annotations: {drover/evaluator-timeout: 1m}", 60}}));
  Cluster cluster({2});
  REQUIRE(cluster.TryToApply(WithMetadata("TFJob", kChiefAndEvaluator, annotations)).ok());
  cluster.Ended(1, 0);
  cluster.Pass(absl::Seconds(seconds - 1));
  CHECK(cluster.stops.empty());
  CHECK(ConditionTypes(cluster) == "Created Running");
  cluster.Pass(absl::Seconds(1));
  cluster.ObeyStops();
  CHECK(ConditionTypes(cluster) == "Created !Running Succeeded");
}

TEST_CASE("a TFJob does not wait for an evaluator that outlives it, or has no time",
          "[master/formats]") {
  const bool outlives = GENERATE(false, true);
  Cluster cluster({2});
  REQUIRE(
      cluster
          .TryToApply(WithMetadata(
              "TFJob", absl::StrCat(kChiefAndEvaluator, outlives ? ", cleanPodPolicy: None" : ""),
              outlives ? "" : "annotations: {drover/evaluator-timeout: 0s}"))
          .ok());
  cluster.Ended(1, 0);
  CHECK(cluster.stops.empty() == outlives);
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
}

TEST_CASE(
    "the MPI operator retries a launcher under any policy, and the training operator does not",
    "[master/formats]") {
  const std::string version = GENERATE("v2beta1", "v1");
  const std::string policy = GENERATE("Never", "ExitCode");
  Cluster cluster({2});
  const std::string manifest =
      test::Manifest("MPIJob", "j",
                     "backoffLimit: 2, mpiReplicaSpecs: {Worker: {replicas: 1, <c>}, Launcher: "
                     "{<c>, restartPolicy: " +
                         policy + "}}");
  REQUIRE(cluster.TryToApply(absl::StrReplaceAll(manifest, {{"v2beta1", version}})).ok());
  cluster.Started(cluster.job().tasks(1).attempt_id());
  while (cluster.job().phase() == v1::PHASE_RUNNING) {
    cluster.Ended(cluster.job().tasks(0).attempt_id(), 1);
    cluster.Pass(absl::Seconds(1));
  }
  CHECK(cluster.job().phase() == v1::PHASE_FAILING);
  CHECK(cluster.Attempts() == (version == "v1" ? "11" : "31"));
}

TEST_CASE("an MPI runtime's nodes get trainer.env once", "[master/formats]") {
  const std::string launcher_is_node = GENERATE("false", "true");
  const TranslatedJob job(
      test::Manifest("ClusterTrainingRuntime", "r",
                     "mlPolicy: {mpi: {runLauncherAsNode: " + launcher_is_node + R"(}},
          template: {spec: {replicatedJobs: [{name: node, template: {spec: {<node>}}},
              {name: launcher, template: {spec: {<node>},
               metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}}}]}})") +
      test::Manifest("TrainJob", "j",
                     "runtimeRef: {name: r}, trainer: {env: [{name: A, value: b}]}"));
  for (const v1::Role& role : job.spec.roles()) {
    const auto& variables = role.container().variables();
    CHECK(std::count_if(variables.begin(), variables.end(), [](const v1::Variable& variable) {
            return variable.name() == "A" && variable.text() == "b";
          }) == 1);
  }
  REQUIRE(job.spec.roles_size() == 2);
  for (const v1::Variable& variable : job.spec.roles(1).container().variables()) {
    if (variable.name() == "PRTE_MCA_prte_keep_fqdn_hostnames")
      CHECK(variable.text() != launcher_is_node);
  }
}

TEST_CASE("XGBoostJob, JAXJob and PaddleJob tell each pod of its peers", "[master/formats]") {
  using Expected = std::map<std::string, std::string>;
  const auto [kind, spec, attempt, expected] =
      GENERATE(table<std::string, std::string, int, Expected>(
          {{"XGBoostJob",
            "xgbReplicaSpecs: {Master: {<xgboost>}, Worker: {replicas: 2, <xgboost>}}",
            3,
            {{"MASTER_ADDR", "j-master-0"},
             {"MASTER_PORT", "9999"},
             {"RANK", "2"},
             {"WORLD_SIZE", "3"},
             {"WORKER_ADDRS", "j-worker-0,j-worker-1"},
             {"WORKER_PORT", "9999"}}},
           {"XGBoostJob",
            "xgbReplicaSpecs: {Master: {<xgboost>}}",
            1,
            {{"RANK", "0"}, {"WORLD_SIZE", "1"}, {"WORKER_ADDRS", "(none)"}}},
           {"JAXJob",
            "jaxReplicaSpecs: {Worker: {replicas: 3, <jax>}}",
            2,
            {{"COORDINATOR_ADDRESS", "j-worker-0"},
             {"COORDINATOR_PORT", "6666"},
             {"NUM_PROCESSES", "3"},
             {"PROCESS_ID", "1"}}},
           {"PaddleJob",
            "paddleReplicaSpecs: {Master: {<paddle>}, Worker: {replicas: 2, <paddle>}}",
            1,
            {{"PADDLE_MASTER", "$(DROVER_ADDRESS):36543"},
             {"PADDLE_SERVER_NUM", "1"},
             {"PADDLE_TRAINER_NUM", "(none)"}}},
           {"PaddleJob",
            "paddleReplicaSpecs: {Master: {<paddle>}, Worker: {replicas: 2, <paddle>}}",
            2,
            {{"PADDLE_MASTER", "j-master-0:36543"},
             {"PADDLE_TRAINER_NUM", "1"},
             {"PADDLE_NNODES", "3"},
             {"PADDLE_JOB_ID", "j"}}}}));
  Cluster cluster({3});
  cluster.Apply(kind, spec);
  for (const auto& [name, value] : expected) {
    CAPTURE(spec, name);
    CHECK(cluster.PodVariable(attempt, name) == value);
  }
}

TEST_CASE("they succeed by their masters or all workers, and restart together",
          "[master/formats]") {
  const auto [kind, spec, deciding] = GENERATE(table<std::string, std::string, std::vector<int>>(
      {{"XGBoostJob",
        "xgbReplicaSpecs: {Master: {<xgboost>}, Worker: {replicas: 2, restartPolicy: OnFailure, "
        "<xgboost>}}",
        {5, 4}},
       {"JAXJob",
        "jaxReplicaSpecs: {Worker: {replicas: 3, restartPolicy: OnFailure, <jax>}}",
        {4, 5, 6}},
       {"PaddleJob",
        "paddleReplicaSpecs: {Master: {replicas: 2, <paddle>}, Worker: {<paddle>}}",
        {4, 5}},
       {"PaddleJob", "paddleReplicaSpecs: {Worker: {replicas: 3, <paddle>}}", {4, 5, 6}}}));
  CAPTURE(spec);
  Cluster cluster({3});
  cluster.Apply(kind, spec);
  cluster.Ended(3, 1);
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  CHECK(cluster.Attempts() == "222");
  for (const int attempt : deciding) {
    CHECK(cluster.job().phase() == v1::PHASE_RUNNING);
    cluster.Ended(attempt, 0);
  }
  cluster.ObeyStops();
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
}

TEST_CASE("Kueue's labels choose the queue, the priority and the time limit", "[master/formats]") {
  const std::string manifest = WithMetadata(
      "TFJob", "runPolicy: {suspend: true}, tfReplicaSpecs: {Worker: {<tensorflow>}}",
      R"(labels: {kueue.x-k8s.io/queue-name: research, kueue.x-k8s.io/priority-class: high,
                  kueue.x-k8s.io/max-exec-time-seconds: "60"})");
  Cluster cluster({1}, {.policy = scheduler::Policy::kPriority});
  const std::string high =
      "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}";
  REQUIRE(cluster.TryToApply(high).ok());
  CHECK_THAT(MessageOf(cluster.TryToApply(manifest).status()), ContainsSubstring("research"));
  cluster.Apply("Queue", "", "research");
  REQUIRE(cluster.TryToApply(manifest).ok());
  CHECK(cluster.job().queue() == "research");
  CHECK(cluster.job().priority() < 42);
  cluster.Started(1);
  cluster.Pass(absl::Seconds(60));
  CHECK_THAT(cluster.job().reason(), ContainsSubstring("time limit of 1m"));
}

TEST_CASE("a scheduler's key has its effect, or a warning names it", "[master/formats]") {
  const auto [keys, of_job, of_pods, queue, warning] =
      GENERATE(table<std::string, std::string, std::string, std::string, std::string>({
          {"", "labels: {app: a, volcano.sh/job-type: tf}", "labels: {app: a}", "", ""},
          {"", "", "annotations: {scheduling.volcano.sh/queue-name: a}", "a", ""},
          {"", "labels: {kueue.x-k8s.io/queue-name: a}", "labels: {kueue.x-k8s.io/queue-name: a}",
           "a", ""},
          {"", "", "labels: {kueue.x-k8s.io/queue-name: a}", "",
           "queue-name: has no effect here: it must be a label of the job"},
          {"", "annotations: {kueue.x-k8s.io/queue-name: a}", "", "", "must be a label of the job"},
          {"", "annotations: {drover/queue: b}, labels: {kueue.x-k8s.io/queue-name: a}", "", "b",
           "queue-name: has no effect: the job goes to the queue \"b\""},
          {"runPolicy: {schedulingPolicy: {queue: b}},", "labels: {kueue.x-k8s.io/queue-name: a}",
           "", "b", "runPolicy.schedulingPolicy.queue: overrides the queue \"a\""},
          {"schedulingPolicy: {priorityClass: b},", "labels: {kueue.x-k8s.io/priority-class: a}",
           "", "", "spec.schedulingPolicy.priorityClass: has no effect"},
          {"suspend: true,", "labels: {kueue.x-k8s.io/queue-name: a}", "", "a",
           "spec.suspend: has no effect"},
          {"", "annotations: {sla-waiting-time: 1h}", "", "", "sla-waiting-time: has no effect"},
          {"", "annotations: {provreq.kueue.x-k8s.io/a: b}", "", "",
           "provreq.kueue.x-k8s.io/a: has no effect"},
          {"", "", "annotations: {volcano.sh/task-priority: \"3\"}", "",
           "volcano.sh/task-priority: has no effect"},
          {"", "", "labels: {scheduling.x-k8s.io/pod-group: g}", "", "pod-group: has no effect"},
          {"", "", "annotations: {drover/pool: a}", "", "drover/pool: has no effect here"},
      }));
  CAPTURE(keys, of_job, of_pods);
  const TranslatedJob job(WithMetadata("TFJob", keys + kChiefAndEvaluator, of_job, of_pods));
  CHECK(job.spec.queue() == queue);
  CHECK(job.warnings.empty() == warning.empty());
  CHECK_THAT(job.warnings, ContainsSubstring(warning));
}

TEST_CASE("a scheduler's key in a runtime's templates draws a warning", "[master/formats]") {
  const TranslatedJob job(test::Manifest("ClusterTrainingRuntime", "r", R"(template: {
          metadata: {labels: {kueue.x-k8s.io/queue-name: a},
                     annotations: {scheduling.volcano.sh/queue-name: b}},
          spec: {replicatedJobs: [{name: node, template: {spec: {<node>},
                 metadata: {annotations: {volcano.sh/task-priority: "3"}}}}]}})") +
                          test::Manifest("TrainJob", "j", "runtimeRef: {name: r}"));
  CHECK(job.spec.queue() == "b");
  CHECK_THAT(job.warnings, ContainsSubstring("kueue.x-k8s.io/queue-name has no effect") &&
                               ContainsSubstring("volcano.sh/task-priority has no effect") &&
                               !ContainsSubstring("scheduling.volcano.sh"));
}

TEST_CASE("a job is preemptable if its metadata or all its templates say so", "[master/formats]") {
  const std::string yes = R"(labels: {volcano.sh/preemptable: "true"})";
  const std::string no = R"(annotations: {volcano.sh/preemptable: "false"})";
  const auto [of_job, of_pods, templates, preemptible, warns] =
      GENERATE_COPY(table<std::string, std::string, int, bool, bool>({{yes, "", 2, true, false},
                                                                      {"", yes, 2, true, false},
                                                                      {"", yes, 1, false, true},
                                                                      {no, yes, 2, false, true},
                                                                      {"", no, 1, false, false}}));
  CAPTURE(of_job, of_pods, templates);
  const TranslatedJob job(WithMetadata("TFJob", kChiefAndEvaluator, of_job, of_pods, templates));
  CHECK(job.spec.preemptible() == preemptible);
  CHECK(job.warnings.empty() != warns);
}

TEST_CASE("pods have their operator's labels", "[master/formats]") {
  const std::string mpi = "mpiReplicaSpecs: {Launcher: {<c>}, Worker: {replicas: 2, <c>}}";
  const std::string jax = "jaxReplicaSpecs: {Worker: {replicas: 2, <jax>}}";
  // The labels are the operator, the job role and the index.
  const auto [kind, spec, role, replica, labels] =
      GENERATE_COPY(table<std::string, std::string, int, int, std::string>(
          {{"TFJob", kChiefAndEvaluator, 0, 0, "tfjob-controller master 0"},
           {"TFJob", kChiefAndEvaluator, 1, 0, "tfjob-controller  0"},
           {"JAXJob", jax, 0, 0, "jaxjob-controller master 0"},
           {"JAXJob", jax, 0, 1, "jaxjob-controller  1"},
           {"MPIJob", mpi, 0, 0, "mpi-operator launcher "},
           {"MPIJob", mpi, 1, 0, "mpi-operator worker 0"},
           {"MPIJob", mpi + ", runLauncherAsWorker: true", 0, 0, "mpi-operator launcher 0"},
           {"MPIJob", mpi + ", runLauncherAsWorker: true", 1, 1, "mpi-operator worker 2"}}));
  const TranslatedJob job(test::Manifest(kind, "j", spec));
  v1::Task task;
  task.set_role(role);
  task.set_replica(replica);
  std::map<std::string, std::string> all = plugins::ReplicaLabelsOf(job.spec, task);
  for (const auto* shared :
       {&job.spec.roles(role).pod().labels(), &job.spec.roles(role).labels()}) {
    for (const auto& [key, value] : *shared)
      all.emplace(key, Expand(value, {{"DROVER_REPLICA", absl::StrCat(replica)}}, 99));
  }
  CHECK(all[plugins::kJobNameLabel] == "j");
  CHECK(absl::StrCat(all[plugins::kOperatorNameLabel], " ", all[plugins::kJobRoleLabel], " ",
                     all[plugins::kReplicaIndexLabel]) == labels);
}

TEST_CASE("workers count from 1 if the launcher is one of them", "[master/formats]") {
  Cluster cluster({1});
  cluster.Apply("MPIJob", R"(runLauncherAsWorker: true, mpiReplicaSpecs: {Launcher: {<c>},
      Worker: {replicas: 1, template: {spec: {containers: [{name: c, image: i, env: [{name: INDEX,
      valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"}}}]}]}}}})");
  CHECK(cluster.PodVariable(cluster.job().tasks(1).attempt_id(), "INDEX") == "1");
}

TEST_CASE("a Kubeflow job's conditions tell its history, with its state last", "[master/formats]") {
  Cluster cluster({2});
  cluster.Apply("PyTorchJob", "pytorchReplicaSpecs: {Master: {<pytorch>}, Worker: {<pytorch>}}");
  cluster.Started(2);
  CHECK(ConditionTypes(cluster) == "Created");
  cluster.Started(1);
  CHECK(ConditionTypes(cluster) == "Created Running");
  cluster.Ended(2, 1);
  CHECK(ConditionTypes(cluster) == "Created Restarting");
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  CHECK(ConditionTypes(cluster) == "Created Restarting");
  cluster.Started(3);
  CHECK(ConditionTypes(cluster) == "Created Running");
  REQUIRE(cluster.Do(v1::ACTION_PAUSE, kFirstJob).ok());
  cluster.ObeyStops();
  CHECK(ConditionTypes(cluster) == "Created !Running Suspended");
  cluster.Pass(absl::Seconds(1));
  REQUIRE(cluster.Do(v1::ACTION_RESUME, kFirstJob).ok());
  CHECK(ConditionTypes(cluster) == "Created !Running !Suspended");
  cluster.Started(5);
  CHECK(ConditionTypes(cluster) == "Created !Suspended Running");
  cluster.Pass(absl::Seconds(1));
  cluster.Ended(5, 0);
  cluster.ObeyStops();
  CHECK(ConditionTypes(cluster) == "Created !Suspended !Running Succeeded");

  const Json status = ManifestStatus(cluster);
  CHECK(status["conditions"][0]["lastTransitionTime"] == "2027-01-15T08:00:00Z");
  CHECK(status["conditions"][1]["reason"] == "PyTorchJobResumed");
  CHECK(status["conditions"][1]["lastUpdateTime"] == "2027-01-15T08:00:02Z");
  CHECK(status["conditions"][3]["lastTransitionTime"] == "2027-01-15T08:00:03Z");
  CHECK(status["completionTime"] == "2027-01-15T08:00:03Z");
  CHECK(status["replicaStatuses"]["Worker"]["succeeded"] == 1);
}

TEST_CASE("a TrainJob's status counts its steps' jobs", "[master/formats]") {
  Cluster cluster({4});
  REQUIRE(
      cluster
          .TryToApply(
              test::Manifest("ClusterTrainingRuntime", "r", R"(template: {spec: {replicatedJobs:
                  [{name: a, replicas: 2, template: {spec: {parallelism: 2, <node>}}}]}})") +
              test::Manifest("TrainJob", "j", "runtimeRef: {name: r}, activeDeadlineSeconds: 9"))
          .ok());
  CHECK(ConditionTypes(cluster).empty());
  for (const int attempt : {1, 2, 3}) cluster.Ended(attempt, 0);
  cluster.Started(4);
  CHECK(
      ManifestStatus(cluster)["jobsStatus"] ==
      R"([{"name": "a", "active": 1, "ready": 1, "succeeded": 1, "failed": 0, "suspended": 0}])"_json);
  cluster.Pass(absl::Seconds(9));
  CHECK(ConditionTypes(cluster) == "Failed");
  CHECK(ManifestStatus(cluster)["conditions"][0]["reason"] == "DeadlineExceeded");
}

TEST_CASE("a Volcano job is pending until its minimum runs, and lists its phases",
          "[master/formats]") {
  Cluster cluster({2});
  cluster.Apply("Job", "tasks: [{name: a, replicas: 2, <c restartPolicy: Never>}]");
  cluster.Started(1);
  CHECK(ConditionTypes(cluster) == "Pending");
  CHECK(ManifestStatus(cluster)["taskStatusCount"]["a"]["phase"] ==
        R"({"Pending": 1, "Running": 1})"_json);
  cluster.Started(2);
  CHECK(ConditionTypes(cluster) == "Pending Running");
  cluster.Pass(absl::Seconds(90));
  for (const int attempt : {1, 2}) cluster.Ended(attempt, 0);
  CHECK(ConditionTypes(cluster) == "Pending Running Completed");
  CHECK(ManifestStatus(cluster)["runningDuration"] == "1m30s");
}

TEST_CASE("a batch Job is not taken for Volcano's", "[master/formats]") {
  v1::GetJobResponse found;
  found.mutable_spec()->mutable_origin()->set_api_version("batch/v1");
  found.mutable_spec()->mutable_origin()->set_kind("Job");
  found.mutable_spec()->add_roles();
  CHECK_FALSE(plugins::StatusOf(found).contains("state"));
}

}  // namespace
}  // namespace drover::core
