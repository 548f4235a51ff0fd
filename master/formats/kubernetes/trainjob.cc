// TrainJob: its runtime's pods, with the job's own settings put in.

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

Json* FindNamed(Json& list, const Json& name) {
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const Json& item) { return item["name"] == name; });
  return found == list.end() ? nullptr : &*found;
}

Json& PodOf(Json& replicated) { return replicated["template"]["spec"]["template"]; }

std::string StepOf(const Json& replicated) {
  return At(replicated["template"]["metadata"], "labels")
      .value("trainer.kubeflow.org/trainjob-ancestor-step", "");
}

// A strategic merge, for the lists that a patch can have.
void MergePatch(const Json& patch, const std::string& key, Json& target) {
  const std::string identity = key == "volumeMounts" ? "mountPath" : "name";
  if (patch.is_object() && target.is_object()) {
    for (const auto& entry : patch.items())
      MergePatch(entry.value(), entry.key(), target[entry.key()]);
  } else if (patch.is_array() && target.is_array() && !patch.empty() &&
             patch[0].contains(identity)) {
    for (const Json& item : patch) {
      const auto same = std::find_if(target.begin(), target.end(), [&](const Json& other) {
        return other[identity] == item[identity];
      });
      if (same == target.end()) {
        target.push_back(item);
      } else {
        key.ends_with("ontainers") ? MergePatch(item, key, *same) : void(*same = item);
      }
    }
  } else if (!patch.is_array() || !patch.empty()) {
    target = patch;
  }
}

void ApplyPatches(const Json& patches, const Cursor& at, Json& job_set) {
  for (const Json& patch : patches) {
    const Json& patch_template = At(At(patch, "trainingRuntimeSpec"), "template");
    MergePatch(At(patch_template, "metadata"), "", job_set["metadata"]);
    for (Json change : At(At(patch_template, "spec"), "replicatedJobs")) {
      Json* replicated = FindNamed(job_set["spec"]["replicatedJobs"], change["name"]);
      if (replicated == nullptr)
        return at.Error("the runtime has no replicated job " + change["name"].dump());
      for (const char* section : {"containers", "initContainers"}) {
        for (const Json& container : At(PodOf(change)["spec"], section)) {
          const std::string name = container["name"];
          if (FindNamed(PodOf(*replicated)["spec"][section], name) == nullptr)
            return at.Error("the runtime has no container " + Quote(name) + " in " +
                            change["name"].dump());
          if (container.contains("env") && (name == "node" || name.ends_with("-initializer")))
            return at.Error("must not have env for " + name +
                            "; use trainer.env or the initializer's");
        }
      }
      MergePatch(change["template"], "", (*replicated)["template"]);
    }
  }
}

void ConfigureInitializers(const Json& initializer, const Cursor& at, Json& jobs) {
  for (const auto& entry : initializer.items()) {
    const std::string step = entry.key() + "-initializer";
    const auto replicated = std::find_if(jobs.begin(), jobs.end(),
                                         [&](const Json& job) { return StepOf(job) == step; });
    Json* container = replicated != jobs.end()
                          ? FindNamed(PodOf(*replicated)["spec"]["containers"], step)
                          : nullptr;
    if (container == nullptr)
      return at[entry.key()].Error("the runtime has no step and container named " + step);
    const Json& settings = entry.value();
    Json variables = settings.value("env", Json::array());
    if (settings.contains("storageUri"))
      variables.insert(variables.begin(),
                       Json{{"name", "STORAGE_URI"}, {"value", settings["storageUri"]}});
    MergePatch(variables, "env", (*container)["env"]);
    if (settings.contains("secretRef"))
      (*container)["envFrom"].push_back({{"secretRef", settings["secretRef"]}});
  }
}

void ConfigureTrainer(const Json& ml_policy, Json& jobs, plugins::Draft& draft) {
  Json& trainer = draft.trainer;
  const bool launcher_is_node = At(ml_policy, "mpi").value("runLauncherAsNode", false);
  for (Json& replicated : jobs) {
    const bool trains = StepOf(replicated) == "trainer";
    Json* container = FindNamed(PodOf(replicated)["spec"]["containers"], "node");
    if (container == nullptr ||
        !(trains || (ml_policy.contains("mpi") && replicated["name"] == "node")))
      continue;
    if (trains || launcher_is_node)
      MergePatch(trainer.value("env", Json::array()), "env", (*container)["env"]);
    if (trainer.contains("resourcesPerNode") &&
        (!trains || !ml_policy.contains("mpi") || launcher_is_node))
      (*container)["resources"] = trainer["resourcesPerNode"];
    if (!trains) continue;
    replicated["replicas"] = 1;
    trainer["role"] = replicated["name"];
    trainer["runtime_command"] = container->value("command", Json::array());
    for (const char* key : {"image", "command", "args"}) {
      if (trainer.contains(key)) (*container)[key] = trainer[key];
    }
  }
  if (!trainer.contains("role") && draft.at["trainer"].present())
    draft.at["trainer"].Error(
        "the runtime has no replicated job that is labelled as the trainer, with a container named "
        "node");
}

// Each replica of a replicated job is a role. All but the first have their number in their name.
std::vector<std::string> RolesOf(const Json& replicated) {
  std::vector<std::string> roles = {replicated["name"]};
  while (std::ssize(roles) < replicated["replicas"].get<int>())
    roles.push_back(absl::StrCat(roles[0], "_", roles.size()));
  return roles;
}

void AddReplicatedJob(Json& job_set, size_t position, plugins::Draft& draft) {
  Json& jobs = job_set["replicatedJobs"];
  Json& replicated = jobs[position];
  const Json& batch = replicated["template"]["spec"];
  const std::string name = replicated["name"];
  Json dependencies = replicated.value("dependsOn", Json::array());
  if (position > 0 && At(job_set, "startupPolicy").value("startupPolicyOrder", "") == "InOrder")
    dependencies.push_back({{"name", jobs[position - 1]["name"]}, {"status", "Ready"}});
  for (const Json& policy : At(job_set, "volumeClaimPolicies")) {
    for (const Json& claim : At(policy, "templates"))
      PodOf(replicated)["spec"]["volumes"].push_back(
          {{"name", claim["metadata"]["name"]}, {"ownClaim", true}});
  }
  int index = 0;
  for (const std::string& role_name : RolesOf(replicated)) {
    const PodNames names = {role_name,
                            absl::StrCat(draft.name, "-", name, "-", index, "-", plugins::kReplica),
                            At(job_set, "network").value("subdomain", draft.name),
                            "node",
                            {{"batch.kubernetes.io/job-completion-index", plugins::kReplica},
                             {"jobset.sigs.k8s.io/jobset-name", draft.name},
                             {"jobset.sigs.k8s.io/replicatedjob-name", name},
                             {"jobset.sigs.k8s.io/job-index", absl::StrCat(index)}}};
    ++index;
    v1::Role& role = AddRole(draft, batch["template"], draft.at["runtimeRef"], names,
                             batch.value("parallelism", 1));
    for (v1::Container* container : ContainersOf(role))
      plugins::SetVariableToReplica(*container, "JOB_COMPLETION_INDEX");
    for (const Json& dependency : dependencies) {
      for (const std::string& other : RolesOf(*FindNamed(jobs, dependency["name"]))) {
        v1::StartCondition& condition = *role.add_start_after();
        condition.set_role(other);
        condition.set_completed(dependency["status"] == "Complete");
      }
    }
    // A step's tasks work in lockstep, and MPI's launcher depends on its nodes too.
    for (const v1::Event event : {v1::EVENT_TASK_FAILED, v1::EVENT_TASK_LOST})
      plugins::AddPolicy(*role.mutable_policies(), event,
                         draft.plugins.contains("mpi") && name == "node" ? v1::ACTION_RESTART_JOB
                                                                         : v1::ACTION_RESTART_ROLE);
  }
  draft.spec.set_max_restarts(std::max(
      draft.spec.max_restarts(),
      batch.value("backoffLimit", 6) + At(job_set, "failurePolicy").value("maxRestarts", 0)));
}

void SetSuccessPolicy(Json& job_set, plugins::Draft& draft) {
  const Json& policy = At(job_set, "successPolicy");
  const Json& targets = At(policy, "targetReplicatedJobs");
  for (const Json& replicated : job_set["replicatedJobs"]) {
    if (!targets.empty() && std::count(targets.begin(), targets.end(), replicated["name"]) == 0)
      continue;
    for (const std::string& role : RolesOf(replicated)) {
      if (policy.value("operator", "All") == "All") {
        draft.spec.mutable_completion()->add_roles(role);
      } else {
        plugins::AddPolicy(*draft.Find(role)->mutable_policies(), v1::EVENT_ROLE_COMPLETED,
                           v1::ACTION_COMPLETE);
      }
    }
  }
}

bool DraftTrainJob(const Manifest& manifest, plugins::Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  const std::string key =
      ObjectKey::Of(spec["runtimeRef"]["kind"].get<std::string>(), manifest.workspace,
                    spec["runtimeRef"]["name"].get<std::string>());
  std::optional<Json> runtime = manifest.context.find_runtime(key);
  if (runtime && runtime->is_null())
    draft.at["runtimeRef"].Error("there is no " + key + "; apply it first, or in the same file");
  if (!runtime || runtime->is_null()) return false;

  draft.dialect = plugins::Dialect::kTrainer;
  draft.trainer = At(spec, "trainer");
  draft.trainer["runtime"] = key;
  draft.plugins["plain"] = Json::object();
  const Json& ml_policy = At(*runtime, "mlPolicy");
  for (const auto& entry : ml_policy.items()) {
    entry.key() == "numNodes" ? void(draft.trainer.emplace("numNodes", entry.value()))
                              : void(draft.plugins[entry.key()] = entry.value());
  }
  if (ml_policy.contains("torch") && At(draft.trainer, "command") == Json::array({"tune", "run"}))
    draft.plugins["torchtune"] = Json::object();

  const size_t errors = draft.at.error_count();
  Json& job_set = (*runtime)["template"];
  Json& jobs = job_set["spec"]["replicatedJobs"];
  ApplyPatches(At(spec, "runtimePatches"), draft.at["runtimePatches"], job_set);
  ConfigureInitializers(At(spec, "initializer"), draft.at["initializer"], jobs);
  ConfigureTrainer(ml_policy, jobs, draft);
  if (draft.at.error_count() > errors) return false;
  for (size_t position = 0; position < jobs.size() && draft.spec.roles_size() <= limits::kRoles;
       ++position)
    AddReplicatedJob(job_set["spec"], position, draft);
  if (draft.spec.roles_size() <= limits::kRoles) SetSuccessPolicy(job_set["spec"], draft);

  for (const auto& label : At(job_set["metadata"], "labels").items())
    draft.spec.add_labels(label.key() + "=" + label.value().get<std::string>());
  for (const auto& annotation : At(job_set["metadata"], "annotations").items())
    draft.spec.mutable_origin()->mutable_annotations()->insert(
        {annotation.key(), annotation.value()});
  if (draft.spec.queue().empty())
    draft.spec.set_queue(
        At(job_set["metadata"], "annotations").value("scheduling.volcano.sh/queue-name", ""));
  if (job_set["spec"].contains("ttlSecondsAfterFinished"))
    *draft.spec.mutable_origin()->mutable_name_ttl() =
        SecondsOf(job_set["spec"]["ttlSecondsAfterFinished"]);
  if (spec.contains("activeDeadlineSeconds"))
    *draft.spec.mutable_deadline() = SecondsOf(spec["activeDeadlineSeconds"]);
  draft.spec.set_start_paused(spec["suspend"]);
  draft.spec.set_retain_ended_tasks(true);
  identity["spec"].erase("suspend");
  return true;
}

Schema PatchSchema() {
  const auto with_metadata = [](const Schema& spec) {
    return Schema::Object({{"metadata", Metadata()}, {"spec", spec.Default(Json::object())}})
        .Default(Json::object());
  };
  const Schema containers =
      UniqueList(NameReference().With({{"env", VariableList()},
                                       {"volumeMounts", VolumeMounts()},
                                       {"securityContext", ContainerSecurity()}}));
  const Schema pod = with_metadata(
      PodSettings().With({{"containers", containers}, {"initContainers", containers}}));
  const Schema replicated =
      NameReference().With({{"template", with_metadata(Schema::Object({{"template", pod}}))}});
  // `manager` and `time` are accepted, and do not change what a patch does.
  return Schema::Object(
      {{"manager", Schema::String().Required()},
       {"time", Schema::String()},
       {"trainingRuntimeSpec",
        Schema::Object({{"template", with_metadata(Schema::Object(
                                         {{"replicatedJobs", UniqueList(replicated)}}))}})}});
}

}  // namespace

Kind TrainJobKind() {
  const Schema initializer = Schema::Object(
      {{"storageUri", Schema::String()}, {"env", VariableList()}, {"secretRef", NameReference()}});
  const Schema spec = Schema::Object(
      {{"runtimeRef",
        NameReference()
            .With({{"apiGroup", Schema::Enum({"trainer.kubeflow.org"})},
                   {"kind", Schema::Enum({"ClusterTrainingRuntime", "TrainingRuntime"})
                                .Default("ClusterTrainingRuntime")}})
            .Required()},
       {"trainer", Schema::Object({{"image", Schema::String()},
                                   {"command", Strings()},
                                   {"args", Strings()},
                                   {"env", VariableList()},
                                   {"numNodes", Replicas().Min(1)},
                                   {"resourcesPerNode", ResourceRequirements()},
                                   {"numProcPerNode", Schema::Custom([](const Cursor& cursor) {
                                      return cursor.node().text == "auto"
                                                 ? Json()
                                                 : BoundedInteger(1, 1e6).Read(cursor);
                                    })}})},
       {"initializer", Schema::Object({{"dataset", initializer}, {"model", initializer}})},
       {"runtimePatches", UniqueList(PatchSchema(), "manager")},
       {"suspend", Schema::Boolean().Default(false)},
       {"activeDeadlineSeconds", BoundedInteger(1)},
       {"managedBy", Ignored("", "trainer.kubeflow.org/trainjob-controller")}});
  return {.name = "TrainJob",
          .api_versions = {"trainer.kubeflow.org/v1alpha1"},
          .fields = {{"spec", spec.Required()}},
          .draft = DraftTrainJob};
}

}  // namespace drover::formats::kubernetes
