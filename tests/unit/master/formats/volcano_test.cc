#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "master/formats/documents.h"
#include "master/plugins/plugin.h"
#include "tests/unit/master/core/cluster.h"

namespace drover::core {
namespace {

// Attempts 1 and 2 are of the task "a", and 3 of "b".
std::string TwoTasks(const std::string& job_keys = "", const std::string& keys_of_a = "") {
  return absl::StrCat("tasks: [{name: a, replicas: 2, <c restartPolicy: Never>, ", keys_of_a,
                      "}, {name: b, replicas: 1, <c restartPolicy: Never>}], ", job_keys);
}

// Takes every pod that has been placed as running.
std::string VolcanoPhase(const Cluster& cluster) {
  v1::GetJobResponse found;
  *found.mutable_job() = cluster.job();
  for (v1::Task& task : *found.mutable_job()->mutable_tasks()) {
    if (task.state() == v1::TASK_STATE_STARTING) task.set_state(v1::TASK_STATE_RUNNING);
  }
  *found.mutable_spec() = *cluster.store.all.job_specs.at(cluster.job().spec_digest());
  return plugins::StatusOf(found)["state"]["phase"];
}

void ReachPhase(Cluster& cluster, const std::string& phase) {
  cluster.Apply("Job", TwoTasks(phase == "Pending" ? "queue: none" : ""));
  for (const auto& [stem, action] : {std::pair("Restart", v1::ACTION_RESTART_JOB),
                                     {"Abort", v1::ACTION_PAUSE},
                                     {"Complet", v1::ACTION_COMPLETE},
                                     {"Terminat", v1::ACTION_CANCEL}}) {
    if (phase.starts_with(stem)) REQUIRE(cluster.Do(action, kFirstJob).ok());
  }
  if (phase.ends_with("ed")) cluster.ObeyStops();
  for (int attempt = 1; attempt <= 3 && phase == "Failed"; ++attempt) cluster.Ended(attempt, 1);
  REQUIRE(VolcanoPhase(cluster) == phase);
}

TEST_CASE("every action in every phase of a Volcano job", "[master/formats]") {
  const std::array actions = {
      v1::ACTION_RESTART_TASK, v1::ACTION_RESTART_ROLE, v1::ACTION_RESTART_JOB, v1::ACTION_PAUSE,
      v1::ACTION_RESUME,       v1::ACTION_COMPLETE,     v1::ACTION_CANCEL};
  // Each cell has the phase right after the action and, after the slash, the phase once the pods
  // have stopped. The digit is how many pods have been started by then.
  // clang-format off
  const auto row = GENERATE(values<std::vector<std::string>>({
    //              RestartPod               RestartTask              RestartJob               AbortJob                 ResumeJob                CompleteJob              TerminateJob
    {"Pending",     "Pending/Pending0",      "Pending/Pending0",      "Pending/Pending0",      "Aborted/Aborted0",      "Pending/Pending0",      "Completed/Completed0",  "Terminated/Terminated0"},
    {"Running",     "Running/Running4",      "Running/Running5",      "Restarting/Running6",   "Aborting/Aborted3",     "Running/Running3",      "Completing/Completed3", "Terminating/Terminated3"},
    {"Restarting",  "Restarting/Running6",   "Restarting/Running6",   "Restarting/Running6",   "Aborting/Aborted3",     "Restarting/Running6",   "Completing/Completed3", "Terminating/Terminated3"},
    {"Aborting",    "Aborting/Aborted3",     "Aborting/Aborted3",     "Aborting/Aborted3",     "Aborting/Aborted3",     "Restarting/Running6",   "Completing/Completed3", "Terminating/Terminated3"},
    {"Aborted",     "Aborted/Aborted3",      "Aborted/Aborted3",      "Aborted/Aborted3",      "Aborted/Aborted3",      "Running/Running6",      "Completed/Completed3",  "Terminated/Terminated3"},
    {"Completing",  "Completing/Completed3"},
    {"Terminating", "Terminating/Terminated3"},
    {"Completed",   "Completed/Completed3"},
    {"Terminated",  "Terminated/Terminated3"},
    {"Failed",      "Failed/Failed3"}}));
  // clang-format on
  for (size_t column = 0; column < actions.size(); ++column) {
    CAPTURE(row[0], v1::Action_Name(actions.at(column)));
    Cluster cluster({3});
    cluster.settings.launch_error = false;
    cluster.RestartMaster();
    REQUIRE(cluster.Join(1).ok());
    cluster.Apply("Queue", "capability: {nvidia.com/gpu: 1}", "none");
    ReachPhase(cluster, row[0]);
    v1::ControlRequest request = test::ControlRequestOf(actions.at(column));
    request.set_role("a");
    cluster.Flushed(cluster.core->Control(kFirstJob, request, "ann")).IgnoreError();
    const std::string at_once = VolcanoPhase(cluster);
    cluster.ObeyStops();
    cluster.Pass(absl::Seconds(1));
    CHECK(absl::StrCat(at_once, "/", VolcanoPhase(cluster), cluster.starts.size()) ==
          row.at(std::min(column + 1, row.size() - 1)));
  }
}

TEST_CASE("a policy answers a failed pod, and keeps or reruns the pod that had finished",
          "[master/formats]") {
  const auto [action, phase, attempts] =
      GENERATE(table<std::string, std::string, std::string>({{"RestartPod", "Running", "121"},
                                                             {"RestartTask", "Running", "221"},
                                                             {"RestartJob", "Running", "222"},
                                                             {"AbortJob", "Aborted", "111"},
                                                             {"TerminateJob", "Terminated", "111"},
                                                             {"CompleteJob", "Completed", "111"}}));
  const std::string cause = GENERATE("event: PodFailed", "events: [PodFailed]", "exitCode: 3");
  const std::string policy = absl::StrCat("policies: [{", cause, ", action: ", action, "}]");
  const bool of_task = GENERATE(false, true);
  CAPTURE(policy, of_task);
  Cluster cluster({3});
  cluster.Apply("Job", of_task ? TwoTasks("", policy) : TwoTasks(policy));
  cluster.Ended(1, 0);
  cluster.Ended(2, 3);
  cluster.ObeyStops();
  cluster.Pass(absl::Seconds(1));
  CHECK(VolcanoPhase(cluster) == phase);
  CHECK(cluster.Attempts() == attempts);
  if (phase != "Aborted") return;
  REQUIRE(cluster.Do(v1::ACTION_RESUME, kFirstJob).ok());
  CHECK(cluster.Attempts() == "112");
}

TEST_CASE("each of Volcano's events has its cause", "[master/formats]") {
  const std::string event =
      GENERATE("PodFailed", "PodEvicted", "TaskCompleted", "JobUpdated", "'*'");
  const std::string cause = GENERATE("PodFailed", "PodEvicted", "TaskCompleted", "JobUpdated");
  CAPTURE(event, cause);
  const std::string policy = "policies: [{event: " + event + ", action: AbortJob}]";
  Cluster cluster({4});
  cluster.Apply("Job", TwoTasks(policy));
  cluster.Ended(1, 0);
  if (cause == "PodFailed") cluster.Ended(2, 1);
  if (cause == "PodEvicted") cluster.Ended(2, 125, v1::EXIT_REASON_LOST);
  if (cause == "TaskCompleted") cluster.Ended(2, 0);
  if (cause == "JobUpdated")
    cluster.Apply("Job", absl::StrReplaceAll(TwoTasks(policy), {{"replicas: 1", "replicas: 2"}}));
  CHECK(VolcanoPhase(cluster) == (event == cause || event == "'*'" ? "Aborting" : "Running"));
}

TEST_CASE("a policy's timeout survives a restart, and is dropped if the pod runs in time",
          "[master/formats]") {
  Cluster cluster({3});
  cluster.Apply("Job", TwoTasks("policies: [{event: PodPending, action: AbortJob, timeout: 10s}]"));
  const bool all_start = GENERATE(false, true);
  for (int attempt = 1; attempt <= (all_start ? 3 : 2); ++attempt) cluster.Started(attempt);
  cluster.Pass(absl::Seconds(9));
  cluster.RestartMaster();
  REQUIRE(cluster.Join(1, {1, 2, 3}).ok());
  CHECK(VolcanoPhase(cluster) == "Running");
  // After a restart, timeouts wait briefly for agents to report what happened meanwhile.
  cluster.Pass(absl::Seconds(2));
  CHECK(VolcanoPhase(cluster) == (all_start ? "Running" : "Aborting"));
}

TEST_CASE("a job fails when its retries reach maxRetry, and a task's raise TaskFailed",
          "[master/formats]") {
  const std::string spec = GENERATE(
      "maxRetry: 2, policies: [{event: PodFailed, action: RestartJob}], "
      "tasks: [{replicas: 1, <c restartPolicy: Never>}]",
      "policies: [{event: TaskFailed, action: TerminateJob}], "
      "tasks: [{replicas: 1, maxRetry: 2, <c restartPolicy: OnFailure>}]");
  Cluster cluster({1});
  cluster.Apply("Job", spec);
  cluster.Ended(1, 1);
  cluster.Pass(absl::Minutes(1));
  cluster.Ended(2, 1);
  CHECK(VolcanoPhase(cluster) == (spec.starts_with("maxRetry") ? "Failed" : "Terminated"));
}

TEST_CASE("the minimums decide how a job with a failed pod ends", "[master/formats]") {
  const auto [job_keys, keys_of_a, phase] = GENERATE(table<std::string, std::string, std::string>(
      {{"", "", "Failed"},
       {"minAvailable: 2", "", "Completed"},
       {"", "minAvailable: 1", "Completed"},
       {"minAvailable: 2, minSuccess: 3", "", "Failed"}}));
  CAPTURE(job_keys, keys_of_a);
  Cluster cluster({3});
  cluster.Apply("Job", TwoTasks(job_keys, keys_of_a));
  cluster.Ended(1, 1);
  cluster.Ended(2, 0);
  CHECK(VolcanoPhase(cluster) == "Running");
  cluster.Ended(3, 0);
  CHECK(VolcanoPhase(cluster) == phase);
}

TEST_CASE("minSuccess completes a job early", "[master/formats]") {
  Cluster cluster({3});
  cluster.Apply("Job", TwoTasks("minSuccess: 2"));
  cluster.Ended(1, 0);
  cluster.Ended(3, 0);
  CHECK(VolcanoPhase(cluster) == "Completing");
}

TEST_CASE("a live job may be scaled, and not otherwise changed", "[master/formats]") {
  Cluster cluster({4});
  const auto scaled = [](const char* replicas) {
    return absl::StrReplaceAll(TwoTasks("minAvailable: 2"), {{"replicas: 2", replicas}});
  };
  cluster.Apply("Job", scaled("replicas: 2"));
  cluster.Apply("Job", scaled("replicas: 1"));
  CHECK(cluster.stops.size() == 1);
  cluster.ObeyStops();
  cluster.Apply("Job", scaled("replicas: 3"));
  CHECK(cluster.Attempts() == "1211");
  CHECK(absl::IsAlreadyExists(
      cluster.TryToApply(test::Manifest("Job", "j", TwoTasks("maxRetry: 9"))).status()));
}

TEST_CASE("a job that restarts with nothing left to run completes", "[master/formats]") {
  Cluster cluster({4});
  const std::string job = TwoTasks("minAvailable: 2");
  cluster.Apply("Job", job);
  for (const int rank : {0, 2}) cluster.Ended(cluster.job().tasks(rank).attempt_id(), 0);
  cluster.Apply("Job", absl::StrReplaceAll(job, {{"replicas: 2", "replicas: 1"}}));
  for (const v1::Action action : {v1::ACTION_PAUSE, v1::ACTION_RESUME})
    REQUIRE(cluster.Do(action, kFirstJob).ok());
  REQUIRE(cluster.job().phase() == v1::PHASE_RESTARTING);
  cluster.ObeyStops();
  INFO(cluster.job().ShortDebugString());
  CHECK(cluster.job().phase() == v1::PHASE_COMPLETED);
}

TEST_CASE("Volcano's framework plugins set what upstream's do", "[master/formats]") {
  const auto [plugin, name, value] = GENERATE(table<std::string, std::string, std::string>(
      {{"pytorch: [--master=b, --worker, a, --port=99]", "MASTER_ADDR", "j-b-0.j"},
       {"pytorch: [--master=b, --worker=a]", "RANK", "2"},
       {"pytorch: [--master=b, --worker=a]", "WORLD_SIZE", "3"},
       {"mpi: [--master=a, --worker=b]", "MPI_HOST", "j-b-0.j"},
       {"tensorflow: [--ps=b, --worker=a]", "TF_CONFIG",
        R"({"cluster":{"ps":["j-b-0.j:2222"],"worker":["j-a-0.j:2222","j-a-1.j:2222"]},)"
        R"x("task":{"index":$(DROVER_REPLICA),"type":"worker"}})x"},
       {"svc: [--inject-hosts-env=false]", "VC_A_NUM", "(none)"}}));
  Cluster cluster({3});
  cluster.Apply("Job", TwoTasks("plugins: {" + plugin + "}"));
  CHECK(cluster.PodVariable(2, name) == value);
}

TEST_CASE("the ray plugin writes the commands of the head and the workers", "[master/formats]") {
  Cluster cluster({3});
  cluster.Apply("Job", TwoTasks("plugins: {ray: [--head=b, --worker=a, --headContainer=c, "
                                "--workerContainer=c]}"));
  CHECK(cluster.starts[1].container().command(2) == "ray start --block --address=j-b-0.j:6379");
  CHECK(cluster.starts[3].container().command(2).starts_with("ray start --head"));
}

TEST_CASE("a manifest that aliases blow up is applied without a stored copy", "[master/formats]") {
  std::string annotations = "a: &a " + std::string(100'000, 'x');
  for (int i = 0; i < 30; ++i) annotations += absl::StrCat(", a", i, ": *a");
  Diagnostics diagnostics;
  const auto documents = formats::ReadDocuments(
      "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {" + annotations + "}}}",
      "f", diagnostics);
  CHECK(std::get<v1::Object>(documents.at(0).content).manifest_json().empty());
  CHECK_THAT(diagnostics.warnings().at(0), ContainsSubstring("no copy is stored"));
}

}  // namespace
}  // namespace drover::core
