// TrainJob: its runtime's pods, with the job's own settings put in.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/job_set.h"
#include "master/formats/kubernetes/kinds.h"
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

// The job's amounts replace the runtime's one by one.
void MergeResources(const Json& amounts, const Cursor& at, Json& container) {
  Json& resources = container["resources"];
  MergePatch(amounts, "", resources);
  for (const auto& request : At(resources, "requests").items()) {
    if (request.value() > At(resources, "limits").value(request.key(), request.value()))
      at.Error("with the runtime's resources, the request for " + request.key() +
               " is more than its limit; give both");
  }
}

void ConfigureTrainer(const Json& runtime, Json& jobs, plugins::Draft& draft) {
  Json& trainer = draft.trainer;
  const Json& ml_policy = At(runtime, "mlPolicy");
  const bool mpi = ml_policy.contains("mpi");
  const bool launcher_is_node = At(ml_policy, "mpi").value("runLauncherAsNode", false);
  for (Json& replicated : jobs) {
    const std::string step = StepOf(replicated);
    const bool trains = step == "trainer";
    Json& job_spec = replicated["template"]["spec"];
    job_spec.erase("completions");
    if (trains || step == "dataset-initializer" || step == "model-initializer")
      replicated["replicas"] = 1;
    // The number of nodes is then the policy's, which defaults to 1.
    if (trains && runtime.contains("mlPolicy")) job_spec["parallelism"] = 1;
    Json* container = FindNamed(PodOf(replicated)["spec"]["containers"], "node");
    if (container == nullptr && trains)
      return draft.at["runtimeRef"].Error("the runtime's trainer has no container named node");
    if (container == nullptr || !(trains || (mpi && replicated["name"] == "node"))) continue;
    // A launcher that is not a node needs no resources, and the MPI plugin passes its variables on.
    if (trains || launcher_is_node)
      MergePatch(trainer.value("env", Json::array()), "env", (*container)["env"]);
    if (trainer.contains("resourcesPerNode") && (!trains || !mpi || launcher_is_node))
      MergeResources(trainer["resourcesPerNode"], draft.at["trainer"]["resourcesPerNode"],
                     *container);
    if (!trains) continue;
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

bool DraftTrainJob(const Manifest& manifest, plugins::Draft& draft, Json& identity) {
  const Json& spec = manifest.spec();
  const std::string key =
      ObjectKey::Of(spec["runtimeRef"]["kind"].get<std::string>(), manifest.workspace,
                    spec["runtimeRef"]["name"].get<std::string>());
  std::optional<Json> runtime = manifest.context.find_runtime(key);
  if (runtime && runtime->is_null())
    draft.at["runtimeRef"].Error("there is no " + key + "; apply it first, or in the same file");
  if (!runtime || runtime->is_null()) return false;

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
  ConfigureTrainer(*runtime, jobs, draft);
  if (draft.at.error_count() > errors) return false;
  const bool has_framework = ml_policy.size() > ml_policy.count("numNodes");
  const TrainingSteps steps = {.trainer = has_framework ? draft.trainer.value("role", "") : "",
                               .mpi_nodes = ml_policy.contains("mpi") ? "node" : ""};
  AddJobSet(draft, job_set, &steps);

  if (draft.spec.queue().empty())
    draft.spec.set_queue(
        At(job_set["metadata"], "annotations").value("scheduling.volcano.sh/queue-name", ""));
  WarnOfTemplateKeys(job_set["metadata"], draft.at["runtimeRef"], draft.spec);
  for (const auto& label : At(job_set["metadata"], "labels").items())
    draft.spec.add_labels(label.key() + "=" + label.value().get<std::string>());
  for (const auto& annotation : At(job_set["metadata"], "annotations").items())
    draft.spec.mutable_origin()->mutable_annotations()->insert(
        {annotation.key(), annotation.value()});
  if (spec.contains("activeDeadlineSeconds"))
    *draft.spec.mutable_deadline() = SecondsOf(spec["activeDeadlineSeconds"]);
  draft.spec.set_start_paused(spec["suspend"]);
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
