// Job, CronJob, JobSet and Pod, as the core carries them out.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <string>

#include "master/formats/documents.h"
#include "master/plugins/plugin.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

std::string BatchManifest(const std::string& kind, const std::string& spec) {
  const char* version = kind == "JobSet" ? "jobset.x-k8s.io/v1alpha2" : "batch/v1";
  return absl::StrReplaceAll(
      test::Manifest(kind, "j", spec),
      {{"batch.volcano.sh/v1alpha1", version}, {"kubeflow.org/v1", version}});
}

std::string BatchJob(const std::string& keys) {
  return BatchManifest("Job", "<c restartPolicy: Never>, " + keys);
}

// A replicated job.
std::string SetMember(const std::string& name, const std::string& job_keys = "",
                      const std::string& keys = "") {
  return absl::StrCat("{name: ", name, ", template: {spec: {<c restartPolicy: Never>, ", job_keys,
                      "}}, ", keys, "},");
}

std::string JobSetOf(const std::string& members, const std::string& keys = "") {
  return BatchManifest("JobSet", "replicatedJobs: [" + members + "], " + keys);
}

class BatchCluster : public Cluster {
 public:
  explicit BatchCluster(const std::string& manifests, int slots = 8) : Cluster({slots}) {
    Use(manifests);
  }

  void Use(const std::string& manifests) {
    REQUIRE(MessageOf(TryToApply(manifests).status()).empty());
    for (Submission::Item& item : test::Items(manifests)) {
      if (const v1::JobSpec* given = Submission::SpecOf(item)) spec = *given;
    }
  }

  // The task's pod ends, and whatever follows from that runs its course.
  void End(int rank, int code, v1::ExitReason reason = v1::EXIT_REASON_EXITED) {
    Ended(job().tasks(rank).attempt_id(), code, reason);
    ObeyStops();
    Pass(absl::Seconds(90));
  }

  Json Status() const {
    v1::GetJobResponse response;
    *response.mutable_job() = job();
    *response.mutable_spec() = spec;
    return plugins::StatusOf(response);
  }

  // The last condition, as "TYPE REASON".
  std::string Outcome() const {
    const Json conditions = Status().value("conditions", Json::array());
    return conditions.empty()
               ? ""
               : conditions.back().value("type", "") + " " + conditions.back().value("reason", "");
  }

  v1::JobSpec spec;
};

TEST_CASE("an indexed Job works through its completions", "[master/formats]") {
  BatchCluster cluster(BatchJob("completionMode: Indexed, completions: 6, parallelism: 2"), 2);
  CHECK(cluster.Status()["active"] == 2);
  for (const int rank : {0, 1, 2, 4}) cluster.End(rank, 0);
  CHECK(cluster.PodVariable(6, "JOB_COMPLETION_INDEX") == "5");
  CHECK(cluster.starts.at(6).pod().hostname() == "j-5");
  CHECK(cluster.Status()["completedIndexes"] == "0-2,4");
  CHECK(cluster.Outcome().empty());
  for (const int rank : {3, 5}) cluster.End(rank, 0);
  CHECK(cluster.Outcome() == "Complete CompletionsReached");
  CHECK(cluster.Status()["succeeded"] == 6);
  CHECK(cluster.Status()["completionTime"] ==
        cluster.Status()["conditions"][1]["lastTransitionTime"]);
}

TEST_CASE("preemption does not undo a Job's completions", "[master/formats]") {
  Cluster cluster({1}, {.policy = scheduler::Policy::kPriority, .priority_preemption = true});
  REQUIRE(cluster
              .Submit("priority: 99 preemptible: true retain_ended_tasks: true "
                      "roles { replicas: 3 min_replicas: 1 "
                      "max_running: 1 resources { slots: 1 } }")
              .ok());
  cluster.Ended(1, 0);
  REQUIRE(cluster.Submit("priority: 1 roles { resources { slots: 1 } }").ok());
  cluster.ObeyStops();
  cluster.Ended(3, 0);
  CHECK(cluster.Attempts(1) == "120");
}

TEST_CASE("a live Job takes another parallelism, and resumes without its finished pods",
          "[master/formats]") {
  BatchCluster cluster(BatchJob("completions: 4"));
  CHECK(cluster.PodVariable(1, "JOB_COMPLETION_INDEX") == "(none)");
  cluster.End(0, 0);
  cluster.Use(BatchJob("completions: 4, parallelism: 2"));
  CHECK(cluster.Attempts() == "1110");
  cluster.Use(BatchJob("completions: 4, parallelism: 2, suspend: true"));
  cluster.ObeyStops();
  CHECK(cluster.Outcome() == "Suspended JobSuspended");
  cluster.Use(BatchJob("completions: 4, parallelism: 2"));
  CHECK(cluster.Attempts() == "1220");
}

TEST_CASE("a Job's failure policy decides by the exit code", "[master/formats]") {
  const auto [code, attempts, outcome] =
      GENERATE(table<int, std::string, std::string>({{1, "2", "Failed BackoffLimitExceeded"},
                                                     {2, "4", ""},
                                                     {3, "1", "Failed PodFailurePolicy"}}));
  BatchCluster cluster(BatchJob(R"(backoffLimit: 1, podFailurePolicy: {rules: [
      {action: Ignore, onExitCodes: {containerName: c, operator: In, values: [2]}},
      {action: FailJob, onExitCodes: {operator: NotIn, values: [1]}}]})"));
  for (int i = 0; i < 3 && cluster.Outcome().empty(); ++i) cluster.End(0, code);
  CHECK(cluster.Attempts() == attempts);
  CHECK(cluster.Outcome() == outcome);
  CHECK(cluster.Status().value("failed", 0) == (outcome.empty() ? 0 : std::stoi(attempts)));
}

TEST_CASE("a Job's lost pod is replaced alone, unless a rule fails the Job", "[master/formats]") {
  const auto [action, attempts, outcome] = GENERATE(table<std::string, std::string, std::string>(
      {{"Ignore", "21", ""}, {"FailJob", "11", "Failed PodFailurePolicy"}}));
  BatchCluster cluster(
      BatchJob("parallelism: 2, backoffLimit: 0, podFailurePolicy: {rules: [{action: " + action +
               ", onPodConditions: [{type: DisruptionTarget}]}]}"));
  cluster.End(0, 125, v1::EXIT_REASON_LOST);
  CHECK(cluster.Attempts() == attempts);
  CHECK(cluster.Outcome() == outcome);
}

TEST_CASE("a Job ends early by its success policy or its deadline", "[master/formats]") {
  const auto [keys, outcome] = GENERATE(table<std::string, std::string>(
      {{"successPolicy: {rules: [{succeededIndexes: '1'}]}", "Complete SuccessPolicy"},
       {"successPolicy: {rules: [{succeededIndexes: '0'}]}", ""},
       {"successPolicy: {rules: [{succeededIndexes: '0-1', succeededCount: 1}]}",
        "Complete SuccessPolicy"},
       {"successPolicy: {rules: [{succeededCount: 1}]}", "Complete SuccessPolicy"},
       {"activeDeadlineSeconds: 60", "Failed DeadlineExceeded"}}));
  BatchCluster cluster(
      BatchJob("completionMode: Indexed, completions: 2, parallelism: 2, " + keys));
  cluster.Started(1);
  cluster.End(1, 0);
  cluster.ObeyStops();
  CHECK(cluster.Outcome() == outcome);
}

TEST_CASE("Kubernetes's and Volcano's kinds of one name live side by side", "[master/formats]") {
  const std::string schedule = "schedule: '* * * * *', jobTemplate: {spec: {";
  BatchCluster cluster(BatchJob("") + test::Manifest("Job", "j", "tasks: [{replicas: 1, <c>}]") +
                       BatchManifest("CronJob", schedule + "<c restartPolicy: Never>}}") +
                       test::Manifest("CronJob", "j", schedule + "tasks: [{replicas: 1, <c>}]}}"));
  cluster.Pass(absl::Minutes(1));
  for (const char* key : {"batchjob/j", "vcjob/j", "batchjob/j-30000001", "vcjob/j-30000001"})
    CHECK(cluster.core->Object(key).ok());
  cluster.core->PauseCronsOf(cluster.core->Object("batchcronjob/j")->owner());
  CHECK(cluster.core->Object("batchcronjob/j")->cron().suspended());
}

TEST_CASE("a JobSet retries a pod, then restarts as a whole, and then fails", "[master/formats]") {
  BatchCluster cluster(JobSetOf(SetMember("a", "backoffLimit: 1", "replicas: 2") + SetMember("b"),
                                "failurePolicy: {maxRestarts: 1}"));
  cluster.End(1, 1);
  cluster.End(0, 1);
  CHECK(cluster.Attempts() == "221");
  cluster.End(0, 1);
  CHECK(cluster.Attempts() == "332");
  CHECK(cluster.Status()["restarts"] == 1);
  cluster.End(0, 1);
  CHECK(cluster.Attempts() == "432");
  cluster.End(0, 1);
  CHECK(cluster.Outcome() == "Failed ReachedMaxRestarts");
  CHECK(cluster.Status()["terminalState"] == "Failed");
  CHECK(cluster.Status()["replicatedJobsStatus"][0]["failed"] == 1);
  CHECK(cluster.Status()["replicatedJobsStatus"][1]["failed"] == 0);
}

TEST_CASE("the first of a JobSet's rules that matches decides", "[master/formats]") {
  const auto [rule, attempts, outcome] = GENERATE(table<std::string, std::string, std::string>(
      {{"action: FailJobSet", "111", "Failed FailedJobs"},
       {"action: FailJobSet, targetReplicatedJobs: [b]", "222", "Failed ReachedMaxRestarts"},
       {"action: FailJobSet, onJobFailureReasons: [PodFailurePolicy]", "222",
        "Failed ReachedMaxRestarts"},
       {"action: RestartJobSetAndIgnoreMaxRestarts", "333", ""},
       {"action: RestartJob", "221", "Failed ReachedMaxRestarts"},
       {"action: RestartJobAndIgnoreMaxRestarts", "331", ""}}));
  CAPTURE(rule);
  BatchCluster cluster(JobSetOf(SetMember("a", "backoffLimit: 0, parallelism: 2") + SetMember("b"),
                                "failurePolicy: {maxRestarts: 1, rules: [{" + rule + "}]}"));
  for (int i = 0; i < 2 && cluster.Outcome().empty(); ++i) cluster.End(0, 1);
  CHECK(cluster.Attempts() == attempts);
  CHECK(cluster.Outcome() == outcome);
}

TEST_CASE("a JobSet's jobs start in order, and any target completes it", "[master/formats]") {
  BatchCluster cluster(
      JobSetOf(SetMember("a", "completions: 2") +
                   SetMember("b", "", "replicas: 2, dependsOn: [{name: a, status: Complete}]"),
               "successPolicy: {operator: Any, targetReplicatedJobs: [b]}, coordinator: "
               "{replicatedJob: b}"));
  cluster.End(0, 0);
  CHECK(cluster.Attempts() == "1100");
  cluster.End(1, 0);
  cluster.Started(3);
  CHECK(cluster.Status()["replicatedJobsStatus"] == Json::parse(R"([
      {"name": "a", "active": 0, "ready": 0, "succeeded": 1, "failed": 0, "suspended": 0},
      {"name": "b", "active": 2, "ready": 1, "succeeded": 0, "failed": 0, "suspended": 0}])"));
  const auto& labels = cluster.spec.roles(2).labels();
  CHECK(labels.at("job-name") == "j-b-1");
  CHECK(labels.at("jobset.sigs.k8s.io/job-index") == "1");
  CHECK(labels.at("jobset.sigs.k8s.io/job-global-index") == "2");
  CHECK(labels.at("jobset.sigs.k8s.io/coordinator") == "j-b-0-0.j");
  cluster.End(3, 0);
  CHECK(cluster.Outcome() == "Completed AllJobsCompleted");
}

TEST_CASE("exclusive jobs of a JobSet each have a domain", "[master/formats]") {
  Cluster cluster({4, 4});
  REQUIRE(
      cluster
          .TryToApply(absl::StrReplaceAll(
              JobSetOf(SetMember("a", "parallelism: 2", "replicas: 2")),
              {{"{name: j}",
                "{name: j, annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: host}}"}}))
          .ok());
  const auto agent = [&](int rank) {
    return cluster.AgentOf(cluster.job().tasks(rank).attempt_id());
  };
  CHECK(agent(0) == agent(1));
  CHECK(agent(2) == agent(3));
  CHECK(agent(0) != agent(2));
}

TEST_CASE("each step of a TrainJob has its own retries, and its nodes restart together",
          "[master/formats]") {
  const auto [retries, attempts] = GENERATE(table<int, std::string>({{0, "311"}, {1, "322"}}));
  BatchCluster cluster(
      test::Manifest("ClusterTrainingRuntime", "r",
                     absl::StrCat("mlPolicy: {torch: {}}, template: {spec: {replicatedJobs: [",
                                  SetMember("data"), R"({name: node, template: {
          metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},
          spec: {<node>, backoffLimit: )",
                                  retries, "}}}]}}")) +
      test::Manifest("TrainJob", "j", R"(runtimeRef: {name: r},
          trainer: {numNodes: 2, resourcesPerNode: {limits: {cpu: 1}}})"));
  const v1::Resources& node = cluster.spec.roles(1).resources();
  CHECK((node.slots() == 1 && node.cpu_millis() == 1000));
  cluster.End(0, 1);
  cluster.End(0, 1);
  for (int i = 0; i <= retries; ++i) cluster.End(1, 1);
  CHECK(cluster.Attempts() == attempts);
  CHECK(cluster.job().phase() == v1::PHASE_FAILED);
}

TEST_CASE("a bare Pod follows its restart policy", "[master/formats]") {
  const auto [keys, code, phase] = GENERATE(
      table<std::string, int, v1::Phase>({{"", 0, v1::PHASE_RUNNING},
                                          {"restartPolicy: OnFailure", 1, v1::PHASE_RUNNING},
                                          {"restartPolicy: OnFailure", 0, v1::PHASE_COMPLETED},
                                          {"restartPolicy: Never", 1, v1::PHASE_FAILED},
                                          {"activeDeadlineSeconds: 5", 0, v1::PHASE_FAILED}}));
  BatchCluster cluster(
      "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i, "
      "resources: {limits: {nvidia.com/gpu: 1}}}], " +
      keys + "}}");
  cluster.End(0, code);
  CHECK(cluster.job().phase() == phase);
  CHECK(cluster.starts.at(1).pod().hostname() == "p");
  CHECK(cluster.Status() == Json::object());
}

TEST_CASE("what kubectl generates is read without a warning", "[master/formats]") {
  const std::string manifest = GENERATE(
      R"({apiVersion: batch/v1, kind: Job, metadata: {creationTimestamp: null, name: a}, status: {},
          spec: {template: {metadata: {creationTimestamp: null}, spec: {restartPolicy: Never,
                 containers: [{command: [echo, "1"], image: b, name: a, resources: {}}]}}}})",
      R"({apiVersion: batch/v1, kind: CronJob, metadata: {creationTimestamp: null, name: a},
          spec: {schedule: '* * * * *', jobTemplate: {metadata: {creationTimestamp: null, name: a},
                 spec: {template: {metadata: {creationTimestamp: null}, spec: {
                     containers: [{image: b, name: a, resources: {}}], restartPolicy: OnFailure}}}}},
          status: {}})",
      R"({apiVersion: v1, kind: Pod, metadata: {creationTimestamp: null, labels: {run: a}, name: a},
          spec: {containers: [{args: [sleep, "9"], image: b, name: a, resources: {}}],
                 dnsPolicy: ClusterFirst, restartPolicy: Always}, status: {}})");
  Diagnostics diagnostics;
  CHECK(formats::ReadDocuments(manifest, "test", diagnostics).size() == 1);
  CHECK(diagnostics.warnings() == std::vector<std::string>());
}

TEST_CASE("a batch manifest that would mean something else is refused", "[master/formats]") {
  const auto probed = [](const std::string& section, const std::string& keys) {
    return absl::StrReplaceAll(
        BatchJob(""), {{"containers: [{name: c,", section == "containers"
                                                      ? "containers: [{name: c, " + keys + ","
                                                      : "initContainers: [{name: d, image: i, " +
                                                            keys + "}], containers: [{name: c,"}});
  };
  const auto [manifest, error] = GENERATE_COPY(table<std::string, std::string>({
      {BatchManifest("Job", "<c>"), "restartPolicy: is required"},
      {BatchManifest("Job", "<c restartPolicy: Always>"), "must be Never or OnFailure"},
      {BatchJob("parallelism: 0"), "use suspend"},
      {BatchJob("completionMode: Indexed, parallelism: 2"), "completions: is required"},
      {BatchJob("backoffLimitPerIndex: 1"), "is not supported"},
      {BatchJob("completionMode: Indexed, completions: 3, successPolicy: {rules: "
                "[{succeededIndexes: '0,2'}]}"),
       "any one of them must be enough"},
      {absl::StrReplaceAll(BatchJob(""), {{"batch/v1", "batch/v2"}}),
       "batch.volcano.sh/v1alpha1 or batch/v1"},
      {JobSetOf(SetMember("a"), "successPolicy: {operator: All, targetReplicatedJobs: [b]}"),
       "there is no replicated job \"b\""},
      {JobSetOf(SetMember("a",
                          "podFailurePolicy: {rules: [{action: Ignore, onExitCodes: "
                          "{operator: In, values: [2]}}]}")),
       "needs backoffLimit: 0"},
      {probed("containers", "livenessProbe: {tcpSocket: {port: web}}"), "its port is neither"},
      {probed("containers", "lifecycle: {preStop: {}}"), "must have one of exec, httpGet, sleep"},
      {probed("initContainers", "startupProbe: {exec: {command: [x]}}"), "only as a sidecar"},
  }));
  CHECK_THROWS_WITH(test::Items(manifest), ContainsSubstring(error));
}

}  // namespace
}  // namespace drover::core
