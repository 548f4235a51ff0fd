// The kinds of kubeflow.org: the training operator's, and the MPI operator's MPIJob.

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <string>
#include <vector>

#include "common/config/settings.h"
#include "common/model/pod.h"
#include "master/formats/kubernetes/kubeflow_job.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/plugins/pod_labels.h"

namespace drover::formats::kubernetes {
namespace {

using plugins::AddPolicy;
using plugins::Dialect;
using plugins::Draft;

constexpr absl::Duration kEvaluatorTimeout = absl::Minutes(10);

const Flavor& TfFlavor() {
  static const Flavor kFlavor = {"tfReplicaSpecs",
                                 {"Chief", "Master", "Worker", "PS", "Evaluator"},
                                 "tensorflow",
                                 "tfjob-port",
                                 2222};
  return kFlavor;
}
const Flavor& TorchFlavor() {
  static const Flavor kFlavor = {
      "pytorchReplicaSpecs", {"Master", "Worker"}, "pytorch", "pytorchjob-port", 23456};
  return kFlavor;
}
const Flavor& MpiFlavor() {
  static const Flavor kFlavor = {"mpiReplicaSpecs", {"Launcher", "Worker"}, "", "", 0};
  return kFlavor;
}
const Flavor& XgboostFlavor() {
  static const Flavor kFlavor = {
      "xgbReplicaSpecs", {"Master", "Worker"}, "xgboost", "xgboostjob-port", 9999};
  return kFlavor;
}
const Flavor& JaxFlavor() {
  static const Flavor kFlavor = {"jaxReplicaSpecs", {"Worker"}, "jax", "jaxjob-port", 6666};
  return kFlavor;
}
const Flavor& PaddleFlavor() {
  static const Flavor kFlavor = {
      "paddleReplicaSpecs", {"Master", "Worker"}, "paddle", "master", 36543};
  return kFlavor;
}

// An evaluator gets to the last checkpoint only after training has ended.
void LetEvaluatorFinish(const Manifest& manifest, v1::Role& evaluator) {
  const Cursor annotation = manifest.at["metadata"]["annotations"]["drover/evaluator-timeout"];
  if (annotation.present()) {
    if (const Json timeout = Schema::Duration().Read(annotation); timeout.is_string())
      *evaluator.mutable_finish_within() = ToProto(DurationOf(timeout));
  } else if (!evaluator.outlives_job()) {
    *evaluator.mutable_finish_within() = ToProto(kEvaluatorTimeout);
  }
}

// A launcher that is also a worker has the index 0, so the workers' variables that refer to the
// label count from 1.
void CountWorkersFromOne(const Json& pod_spec, v1::Role& worker) {
  const std::string path = absl::StrCat("metadata.labels['", plugins::kReplicaIndexLabel, "']");
  for (const char* section : {"initContainers", "containers"}) {
    for (const Json& container_spec : At(pod_spec, section)) {
      const std::vector<v1::Container*> containers = ContainersOf(worker);
      v1::Container& container = **std::ranges::find(
          containers, container_spec["name"].get<std::string>(), &v1::Container::name);
      for (const Json& entry : At(container_spec, "env")) {
        if (entry.value("/valueFrom/fieldRef/fieldPath"_json_pointer, "") != path) continue;
        for (v1::Variable& variable : *container.mutable_variables()) {
          if (variable.name() == entry["name"].get<std::string>()) variable.set_replica_plus(1);
        }
      }
    }
  }
}

bool DraftTfJob(const Manifest& manifest, Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  if (manifest.json["apiVersion"] == "kubeflow.org/v1beta2") draft.dialect = Dialect::kTfV1beta2;
  KubeflowJob job(manifest, TfFlavor(), draft, identity);
  for (const std::string& type : TfFlavor().types) job.Add(absl::AsciiStrToLower(type), {"Never"});
  if (draft.Find("chief") != nullptr && draft.Find("master") != nullptr)
    draft.at["tfReplicaSpecs"].Error("must not have both a Chief and a Master");
  v1::Role* chief = draft.Find(draft.Find("chief") != nullptr ? "chief" : "master");
  job.RequireSingle(chief);
  if (v1::Role* evaluator = draft.Find("evaluator")) LetEvaluatorFinish(manifest, *evaluator);
  v1::Role* worker = draft.Find("worker");
  if (chief != nullptr || spec["successPolicy"] == "AllWorkers") {
    KubeflowJob::CompleteOn(chief != nullptr ? chief : worker, v1::EVENT_ROLE_COMPLETED);
  } else if (v1::Policy* policy = KubeflowJob::CompleteOn(worker, v1::EVENT_TASK_COMPLETED)) {
    policy->set_replica(0);
  }
  draft.plugins["tensorflow"] = {{"dynamic", spec["enableDynamicWorker"]}};
  if (spec["enableDynamicWorker"] && worker != nullptr) {
    AddPolicy(*worker->mutable_policies(), v1::EVENT_TASK_FAILED, v1::ACTION_IGNORE);
    job.LetWorkersScale();
  }
  job.ApplyRoleSequence(manifest.at);
  return true;
}

bool DraftPyTorchJob(const Manifest& manifest, Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  const bool elastic = spec.contains("elasticPolicy");
  KubeflowJob job(manifest, TorchFlavor(), draft, identity);
  v1::Role* master = job.Add("master", {"OnFailure", !elastic, !elastic});
  v1::Role* worker = job.Add("worker", {"OnFailure", !elastic, !elastic});
  job.RequireSingle(master);
  KubeflowJob::CompleteOn(master != nullptr ? master : worker,
                          elastic ? v1::EVENT_TASK_COMPLETED : v1::EVENT_ROLE_COMPLETED);
  Json& options = draft.plugins["torch"] = {{"master", "master"}, {"worker", "worker"}};
  if (!At(spec, "elasticPolicy").contains("nProcPerNode"))
    options["nprocPerNode"] = spec.value("nprocPerNode", "auto");
  if (!elastic) return true;

  const Cursor at = draft.at["elasticPolicy"];
  Json& policy = options["elastic"] = spec["elasticPolicy"];
  if (spec.contains("nprocPerNode") && policy.contains("nProcPerNode"))
    at["nProcPerNode"].Error("must not be set together with spec.nprocPerNode");
  if (worker == nullptr) {
    at.Error("needs a Worker");
    return true;
  }
  policy.emplace("minReplicas", policy.value("maxReplicas", worker->replicas()));
  policy.emplace("maxReplicas", policy["minReplicas"]);
  if (policy["minReplicas"] > policy["maxReplicas"])
    at["minReplicas"].Error("must not be more than maxReplicas");
  worker->set_min_replicas(policy["minReplicas"]);
  worker->set_replicas(policy["maxReplicas"]);
  return true;
}

bool DraftMpiJob(const Manifest& manifest, Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  const bool v2 = manifest.json["apiVersion"] == "kubeflow.org/v2beta1";
  if (v2) draft.dialect = Dialect::kMpiV2;
  for (const char* key :
       {"sshAuthMountPath", "mpiImplementation", "runLauncherAsWorker", "launcherCreationPolicy"}) {
    if (!v2 && draft.at[key].present())
      draft.at[key].Error("needs apiVersion kubeflow.org/v2beta1");
  }
  KubeflowJob job(manifest, MpiFlavor(), draft, identity);
  if (v2) draft.spec.set_max_restarts(spec["runPolicy"].value("backoffLimit", 6));
  const std::string subdomain = v2 ? draft.name : "";
  const bool launcher_is_worker = v2 && spec["runLauncherAsWorker"];
  // The MPI operator runs the launcher as a batch Job, which replaces a pod that has failed.
  v1::Role* launcher = job.Add(
      "launcher",
      {.restart_policy = v2 ? "OnFailure" : "Never", .lost_together = true, .always_retried = v2},
      {.pod = draft.name + "-launcher",
       .subdomain = subdomain,
       .fields = {{plugins::kReplicaIndexLabel, launcher_is_worker ? "0" : ""}}});
  v1::Role* worker =
      job.Add("worker", {"Never", true, true, 0},
              {.subdomain = subdomain, .main_container = spec.value("mainContainer", "")});
  if (launcher == nullptr) {
    draft.at["mpiReplicaSpecs"].Error("must have a Launcher");
    return true;
  }
  job.RequireSingle(launcher);
  if (worker != nullptr && launcher_is_worker)
    CountWorkersFromOne(spec["mpiReplicaSpecs"]["worker"]["template"]["spec"], *worker);
  KubeflowJob::CompleteOn(launcher, v1::EVENT_ROLE_COMPLETED);
  if (worker != nullptr && (!v2 || spec["launcherCreationPolicy"] != "AtStartup"))
    launcher->add_start_after()->set_role("worker");
  draft.plugins["mpi"] = {
      {"numProcPerNode", spec["slotsPerWorker"]},
      {"mpiImplementation", spec["mpiImplementation"]},
      {"sshAuthMountPath", spec["sshAuthMountPath"]},
      {"runLauncherAsNode", v2 ? launcher_is_worker : launcher->resources().slots() > 0}};
  if (worker != nullptr) job.LetWorkersScale();
  return true;
}

// The tasks of these three frameworks cannot rejoin their peers, so they restart together.

bool DraftXgboostJob(const Manifest& manifest, Draft& draft, Json& identity) {
  KubeflowJob job(manifest, XgboostFlavor(), draft, identity);
  v1::Role* master = job.Add("master", {"Never", true, true});
  job.Add("worker", {"Never", true, true});
  if (master == nullptr || master->replicas() == 0)
    draft.at["xgbReplicaSpecs"].Error("must have a Master");
  job.RequireSingle(master);
  KubeflowJob::CompleteOn(master, v1::EVENT_ROLE_COMPLETED);
  draft.plugins["xgboost"] = Json::object();
  return true;
}

bool DraftJaxJob(const Manifest& manifest, Draft& draft, Json& identity) {
  KubeflowJob job(manifest, JaxFlavor(), draft, identity);
  KubeflowJob::CompleteOn(job.Add("worker", {"Never", true, true}), v1::EVENT_ROLE_COMPLETED);
  draft.plugins["jax"] = Json::object();
  return true;
}

bool DraftPaddleJob(const Manifest& manifest, Draft& draft, Json& identity) {
  KubeflowJob job(manifest, PaddleFlavor(), draft, identity);
  v1::Role* master = job.Add("master", {"OnFailure", true, true});
  v1::Role* worker = job.Add("worker", {"OnFailure", true, true});
  KubeflowJob::CompleteOn(master != nullptr ? master : worker, v1::EVENT_ROLE_COMPLETED);
  draft.plugins["paddle"] = Json::object();
  return true;
}

Kind TfJobKind() {
  return {.name = "TFJob",
          .api_versions = {"kubeflow.org/v1", "kubeflow.org/v1beta2"},
          .fields = {{"spec",
                      KubeflowSpec(TfFlavor(),
                                   {{"successPolicy", Schema::Enum({"", "AllWorkers"}).Default("")},
                                    {"enableDynamicWorker", Schema::Boolean().Default(false)}})}},
          .draft = DraftTfJob};
}

Kind PyTorchJobKind() {
  const Schema elastic = Schema::Object(
      {{"minReplicas", Replicas().Min(1)},
       {"maxReplicas", Replicas().Min(1)},
       {"rdzvBackend", Schema::Enum({"c10d", "etcd", "etcd-v2"})},
       {"rdzvHost", Schema::String()},
       {"rdzvPort", BoundedInteger(1, 65535)},
       {"rdzvId", Schema::String()},
       {"rdzvConf",
        Schema::ListOf(Schema::Object({{"key", Schema::String()}, {"value", Schema::String()}}))},
       {"standalone", Schema::Boolean()},
       {"nProcPerNode", BoundedInteger(1)},
       {"maxRestarts", BoundedInteger()},
       {"metrics", Ignored("the job grows whenever there is idle room")}});
  return {.name = "PyTorchJob",
          .api_versions = {"kubeflow.org/v1"},
          .fields = {{"spec", KubeflowSpec(TorchFlavor(), {{"elasticPolicy", elastic},
                                                           {"nprocPerNode", Schema::String()}})}},
          .draft = DraftPyTorchJob};
}

Kind MpiJobKind() {
  return {
      .name = "MPIJob",
      .api_versions = {"kubeflow.org/v2beta1", "kubeflow.org/v1", "kubeflow.org/v1alpha1"},
      .fields = {{"spec",
                  KubeflowSpec(
                      MpiFlavor(),
                      {{"slotsPerWorker", BoundedInteger(0, 1e6).Default(1)},
                       {"mainContainer", Schema::String()},
                       {"sshAuthMountPath", AbsolutePath().Default("/root/.ssh")},
                       {"runLauncherAsWorker", Schema::Boolean().Default(false)},
                       {"mpiImplementation",
                        Schema::Enum({"OpenMPI", "Intel", "MPICH"}).Default("OpenMPI")},
                       {"launcherCreationPolicy", Schema::Enum({"AtStartup", "WaitForWorkersReady"})
                                                      .Default("AtStartup")}})}},
      .draft = DraftMpiJob};
}

}  // namespace

std::vector<Kind> TrainingOperatorKinds() {
  const auto kind = [](const char* name, const Schema& spec, decltype(Kind::draft) draft) {
    return Kind{.name = name,
                .api_versions = {"kubeflow.org/v1"},
                .fields = {{"spec", spec}},
                .draft = draft};
  };
  return {
      TfJobKind(),
      PyTorchJobKind(),
      MpiJobKind(),
      kind("XGBoostJob", KubeflowSpec(XgboostFlavor(), {}), DraftXgboostJob),
      kind("JAXJob", KubeflowSpec(JaxFlavor(), {}), DraftJaxJob),
      kind("PaddleJob",
           KubeflowSpec(PaddleFlavor(), {{"elasticPolicy", Ignored("the job keeps its replicas")}}),
           DraftPaddleJob)};
}

}  // namespace drover::formats::kubernetes
