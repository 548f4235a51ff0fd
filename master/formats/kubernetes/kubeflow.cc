// TFJob, PyTorchJob and MPIJob.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

using plugins::AddPolicy;
using plugins::Dialect;
using plugins::Draft;

// How the three kinds differ.
struct Flavor {
  const char* roles_key;
  // The replica types, in the order of their ranks.
  std::vector<std::string> types;
  // The name of the main container. Empty if that is the first container.
  std::string container;
  const char* port_name;
  int port;
};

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

Schema KubeflowSpec(const Flavor& flavor, const std::vector<Schema::Field>& kind_fields) {
  const Schema scheduling =
      Schema::Object({{"minAvailable", Replicas()},
                      {"queue", Schema::String()},
                      {"priorityClass", DnsName()},
                      {"minResources", Ignored("a gang waits for its pods' own requests")},
                      {"scheduleTimeoutSeconds", Ignored("a gang holds nothing while it waits")}});
  const std::vector<Schema::Field> run_policy = {
      {"cleanPodPolicy", Schema::Enum({"All", "Running", "None"})},
      {"ttlSecondsAfterFinished", BoundedInteger()},
      {"activeDeadlineSeconds", BoundedInteger(1)},
      {"backoffLimit", BoundedInteger()},
      {"suspend", Schema::Boolean()},
      {"schedulingPolicy", scheduling},
      {"managedBy", Ignored()}};
  const Schema role =
      Schema::Object({{"replicas", Replicas()},
                      {"restartPolicy", Schema::Enum({"Always", "OnFailure", "Never", "ExitCode"})},
                      {"template", PodTemplate().Required()}});
  const Schema roles =
      Schema::MapOf(role).Check([&flavor](Json& replica_specs, const Cursor& cursor) {
        Json by_role = Json::object();
        for (const Cursor& entry : cursor.Children()) {
          const std::string& key = entry.node().key;
          if (std::ranges::none_of(flavor.types, [&](const std::string& type) {
                return absl::EqualsIgnoreCase(type, key);
              }))
            entry.Error("must be one of " + absl::StrJoin(flavor.types, ", ") +
                        Suggestion(key, flavor.types));
          if (!by_role.emplace(absl::AsciiStrToLower(key), replica_specs[key]).second)
            entry.Error("is there twice");
        }
        if (by_role.empty()) cursor.Error("must have a role");
        replica_specs = by_role;
      });
  // Older versions have the run policy's keys in the spec itself.
  return Schema::Object(run_policy)
      .With(kind_fields)
      .With({{"runPolicy", Schema::Object(run_policy).Default(Json::object())},
             {flavor.roles_key, roles.Required()}})
      .Check([run_policy](Json& spec, const Cursor& cursor) {
        for (const Schema::Field& field : run_policy) {
          if (!spec.contains(field.name)) continue;
          if (*spec["runPolicy"].emplace(field.name, spec[field.name]).first != spec[field.name])
            cursor[field.name].Error("differs from the same key under runPolicy");
          spec.erase(field.name);
        }
      })
      .Required();
}

class KubeflowJob {
 public:
  KubeflowJob(const Manifest& manifest, const Flavor& flavor, Draft& draft, Json& identity)
      : spec_(manifest.spec()),
        run_(spec_["runPolicy"]),
        annotations_(At(manifest.json["metadata"], "annotations")),
        flavor_(flavor),
        draft_(draft),
        identity_(identity) {
    v1::JobSpec& job = draft.spec;
    job.set_max_restarts(run_.value("backoffLimit", INT32_MAX));
    job.set_start_paused(run_.value("suspend", false));
    identity["spec"]["runPolicy"].erase("suspend");
    if (run_.contains("activeDeadlineSeconds"))
      *job.mutable_deadline() = SecondsOf(run_["activeDeadlineSeconds"]);
    if (run_.contains("ttlSecondsAfterFinished"))
      *job.mutable_origin()->mutable_name_ttl() = SecondsOf(run_["ttlSecondsAfterFinished"]);
    const Json& scheduling = At(run_, "schedulingPolicy");
    if (scheduling.contains("queue")) job.set_queue(scheduling["queue"].get<std::string>());
    if (scheduling.contains("priorityClass"))
      job.set_priority_class(
          ObjectKey::Of("priorityclass", "", scheduling["priorityClass"].get<std::string>()));
    if (scheduling.contains("minAvailable"))
      draft.plugins["gang"] = {{"minAvailable", scheduling["minAvailable"]}};
    if (annotations_.contains("drover/tensorboard-logdir")) {
      draft.plugins["tensorboard"] = {{"logdir", annotations_["drover/tensorboard-logdir"]}};
      if (annotations_.contains("drover/tensorboard-image"))
        draft.plugins["tensorboard"]["image"] = annotations_["drover/tensorboard-image"];
    }
  }

  struct RoleDefaults {
    const char* restart_policy;
    // Whether the whole job restarts when one task fails, and when one is lost.
    bool fails_together = false;
    bool lost_together = false;
    int replicas = 1;
  };

  // Adds the role of that name to the draft. Returns null if the manifest has no such role.
  v1::Role* Add(const std::string& name, const RoleDefaults& defaults, PodNames names = {}) {
    if (!spec_[flavor_.roles_key].contains(name)) return nullptr;
    const Json& replica_spec = spec_[flavor_.roles_key][name];
    const Cursor at = CursorOf(name);
    names.role = name;
    if (names.pod.empty()) names.pod = absl::StrCat(draft_.name, "-", name, "-", plugins::kReplica);
    if (names.main_container.empty()) names.main_container = flavor_.container;
    names.fields = {{"training.kubeflow.org/job-name", draft_.name},
                    {"training.kubeflow.org/replica-type", name},
                    {"training.kubeflow.org/replica-index", plugins::kReplica}};
    v1::Role& role = AddRole(draft_, replica_spec["template"], at["template"], names,
                             replica_spec.value("replicas", defaults.replicas));
    if (!names.main_container.empty() && role.container().name() != names.main_container)
      at["template"]["spec"]["containers"].Error("there is no container named " +
                                                 names.main_container);
    // Other tasks reach a pod by its service's name, whatever host name its template sets.
    if (role.pod().hostname() != names.pod)
      at["template"]["spec"]["hostname"].Warn("has no effect in this kind");
    role.mutable_pod()->set_hostname(names.pod);
    for (const Json& container : replica_spec["template"]["spec"]["containers"]) {
      if (container["name"] == role.container().name())
        draft_.ports[name] = NamedPort(container, flavor_.port_name).value_or(flavor_.port);
    }
    const std::string policy = replica_spec.value("restartPolicy", defaults.restart_policy);
    if (replica_spec["template"]["spec"].value("restartPolicy", policy) != policy)
      at["template"]["spec"]["restartPolicy"].Warn("has no effect: the role's restartPolicy is " +
                                                   policy);
    SetRestarts(policy, defaults, role);
    role.set_outlives_job(run_.value("cleanPodPolicy", "") == "None");
    if ((name == "chief" || name == "master" || name == "launcher") && role.replicas() > 1)
      at["replicas"].Error("must be 1");
    return &role;
  }

  // Makes the job complete on this event of the role, and returns that policy. Returns null if
  // there is no role, or it is always restarted.
  static v1::Policy* CompleteOn(v1::Role* role, v1::Event event) {
    if (role == nullptr || role->restart_policy() == v1::RESTART_POLICY_ALWAYS) return nullptr;
    return &AddPolicy(*role->mutable_policies(), event, v1::ACTION_COMPLETE);
  }

  void LetWorkersScale() {
    draft_.spec.mutable_origin()->set_scalable(true);
    identity_["spec"][flavor_.roles_key]["worker"].erase("replicas");
  }

  // Applies Arena's annotation job-role-sequence: each role starts once the one before it is ready.
  void ApplyRoleSequence(const Cursor& at) {
    std::string before;
    for (const absl::string_view word :
         absl::StrSplit(annotations_.value("job-role-sequence", ""), ',', absl::SkipEmpty())) {
      const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(word));
      if (std::ranges::none_of(flavor_.types, [&](const std::string& type) {
            return absl::EqualsIgnoreCase(type, name);
          }))
        at["metadata"]["annotations"]["job-role-sequence"].Error(Quote(word) + " is not a role");
      v1::Role* role = draft_.Find(name);
      if (role == nullptr) continue;
      if (!before.empty()) role->add_start_after()->set_role(before);
      before = name;
    }
  }

 private:
  Cursor CursorOf(const std::string& role) const {
    for (const Cursor& entry : draft_.at[flavor_.roles_key].Children()) {
      if (absl::EqualsIgnoreCase(entry.node().key, role)) return entry;
    }
    return draft_.at;
  }

  void SetRestarts(const std::string& policy, const RoleDefaults& defaults, v1::Role& role) const {
    const auto action = [&](bool together) {
      return annotations_.value("drover/restart", together ? "job" : "task") == "job"
                 ? v1::ACTION_RESTART_JOB
                 : v1::ACTION_RESTART_TASK;
    };
    AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_LOST, action(defaults.lost_together));
    if (policy == "Never") return;
    if (policy == "Always") role.set_restart_policy(v1::RESTART_POLICY_ALWAYS);
    v1::Policy& on_failure =
        AddPolicy(*role.mutable_policies(), v1::EVENT_TASK_FAILED, action(defaults.fails_together));
    for (int code = 128; policy == "ExitCode" && code < 256; ++code) {
      if (draft_.dialect != Dialect::kTfV1beta2 || code == 130 || code == 137 || code == 138 ||
          code == 143)
        on_failure.add_exit_codes(code);
    }
  }

  const Json& spec_;
  const Json& run_;
  const Json& annotations_;
  const Flavor& flavor_;
  Draft& draft_;
  Json& identity_;
};

bool DraftTfJob(const Manifest& manifest, Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  if (manifest.json["apiVersion"] == "kubeflow.org/v1beta2") draft.dialect = Dialect::kTfV1beta2;
  KubeflowJob job(manifest, TfFlavor(), draft, identity);
  for (const std::string& type : TfFlavor().types) job.Add(absl::AsciiStrToLower(type), {"Never"});
  if (draft.Find("chief") != nullptr && draft.Find("master") != nullptr)
    draft.at["tfReplicaSpecs"].Error("must not have both a Chief and a Master");
  v1::Role* chief = draft.Find(draft.Find("chief") != nullptr ? "chief" : "master");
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
  v1::Role* launcher = job.Add("launcher", {v2 ? "OnFailure" : "Never", false, true},
                               {.pod = draft.name + "-launcher", .subdomain = subdomain});
  const v1::Role* worker =
      job.Add("worker", {"Never", true, true, 0},
              {.subdomain = subdomain, .main_container = spec.value("mainContainer", "")});
  if (launcher == nullptr) {
    draft.at["mpiReplicaSpecs"].Error("must have a Launcher");
    return true;
  }
  KubeflowJob::CompleteOn(launcher, v1::EVENT_ROLE_COMPLETED);
  if (worker != nullptr && (!v2 || spec["launcherCreationPolicy"] != "AtStartup"))
    launcher->add_start_after()->set_role("worker");
  draft.plugins["mpi"] = {{"numProcPerNode", spec["slotsPerWorker"]},
                          {"mpiImplementation", spec["mpiImplementation"]},
                          {"sshAuthMountPath", spec["sshAuthMountPath"]},
                          {"runLauncherAsNode", v2 ? spec["runLauncherAsWorker"].get<bool>()
                                                   : launcher->resources().slots() > 0}};
  if (worker != nullptr) job.LetWorkersScale();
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

std::vector<Kind> TrainingOperatorKinds() { return {TfJobKind(), PyTorchJobKind(), MpiJobKind()}; }

}  // namespace drover::formats::kubernetes
