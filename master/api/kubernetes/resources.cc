#include "master/api/kubernetes/resources.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <stdexcept>

namespace drover::kubernetes_api {
namespace {

using Pointer = Json::json_pointer;

// Returns the type of the last condition that holds.
Json LastCondition(const Json& object) {
  Json type = "";
  for (const Json& condition : object.value(Pointer("/status/conditions"), Json::array())) {
    if (condition["status"] == "True") type = condition["type"];
  }
  return type;
}

Json JobStatus(const Json& object) {
  const Json type = LastCondition(object);
  return type == "" ? "Running" : type;
}

Json Completions(const Json& object) {
  return absl::StrCat(object.value(Pointer("/status/succeeded"), 0), "/",
                      object.value(Pointer("/spec/completions"), Json(1)).dump());
}

Json NodeStatus(const Json& node) {
  return absl::StrCat(LastCondition(node) == "Ready" ? "Ready" : "NotReady",
                      node["spec"].value("unschedulable", false) ? ",SchedulingDisabled" : "");
}

Json InvolvedObject(const Json& event) {
  const Json& object = event["involvedObject"];
  return absl::StrCat(absl::AsciiStrToLower(object["kind"].get<std::string>()), "/",
                      object["name"].get<std::string>());
}

std::vector<Resource> MakeResources() {
  const Column age = {"Age", "/metadata/creationTimestamp", Column::kAge};
  const Column data = {"Data", "/data", Column::kCount};
  const std::vector<Column> state = {{.name = "State", .compute = LastCondition}, age};
  const std::vector<Column> schedule = {{"Schedule", "/spec/schedule"},
                                        {"Timezone", "/spec/timeZone"},
                                        {"Suspend", "/spec/suspend"},
                                        {"Active", "/status/active", Column::kCount},
                                        {"Last Schedule", "/status/lastScheduleTime", Column::kAge},
                                        age};
  const auto kubeflow = [&](const std::string& kind, std::vector<std::string> versions = {"v1"}) {
    const std::string word = absl::AsciiStrToLower(kind);
    return Resource{"kubeflow.org", std::move(versions), kind, word + "s", {}, word, state, true};
  };
  const std::string trainer = "trainer.kubeflow.org";
  const std::string volcano = "batch.volcano.sh";
  // clang-format off
  return {
      {"", {"v1"}, "ConfigMap", "configmaps", {"cm"}, "configmap", {data, age}},
      {"", {"v1"}, "Secret", "secrets", {}, "secret", {{"Type", "/type"}, data, age}},
      {"", {"v1"}, "PersistentVolumeClaim", "persistentvolumeclaims", {"pvc"}, "pvc",
       {{"Status", "/status/phase"}, {"Capacity", "/spec/resources/requests/storage"}, age}},
      // A pod's cells are made with the pod.
      {.versions = {"v1"}, .kind = "Pod", .plural = "pods", .short_names = {"po"}, .word = "pod",
       .columns = {{"Ready"}, {"Status"}, {"Restarts"}, age, {.name = "IP", .wide = true},
                   {.name = "Node", .wide = true}},
       .is_job = true, .source = Resource::kPods, .fields = {"spec.nodeName", "status.phase"}},
      {.versions = {"v1"}, .kind = "Event", .plural = "events", .short_names = {"ev"},
       .columns = {{"Last Seen", "/lastTimestamp", Column::kAge}, {"Type", "/type"},
                   {"Reason", "/reason"}, {.name = "Object", .compute = InvolvedObject},
                   {"Message", "/message"}},
       .source = Resource::kEvents,
       .fields = {"involvedObject.apiVersion", "involvedObject.kind", "involvedObject.name",
                  "involvedObject.namespace", "involvedObject.uid", "reason", "type"}},
      {.versions = {"v1"}, .kind = "Node", .plural = "nodes", .short_names = {"no"},
       .columns = {{.name = "Status", .compute = NodeStatus},
                   {"Pool", "/metadata/labels/drover~1pool"}, age,
                   {"Version", "/status/nodeInfo/kubeletVersion"},
                   {.name = "Internal-IP", .pointer = "/status/addresses/0/address", .wide = true}},
       .namespaced = false, .source = Resource::kNodes},
      {.versions = {"v1"}, .kind = "Namespace", .plural = "namespaces", .short_names = {"ns"},
       .columns = {{"Status", "/status/phase"}}, .namespaced = false,
       .source = Resource::kNamespaces, .fields = {"status.phase"}},
      {"batch", {"v1"}, "Job", "jobs", {}, "batchjob",
       {{.name = "Status", .compute = JobStatus}, {.name = "Completions", .compute = Completions}, age},
       true},
      {"batch", {"v1"}, "CronJob", "cronjobs", {"cj"}, "batchcronjob", schedule},
      {"scheduling.k8s.io", {"v1", "v1beta1"}, "PriorityClass", "priorityclasses", {"pc"},
       "priorityclass", {{"Value", "/value"}, {"Global-Default", "/globalDefault"}, age}, false, false},
      kubeflow("TFJob", {"v1", "v1beta2"}),
      kubeflow("PyTorchJob"),
      kubeflow("MPIJob", {"v1", "v2beta1", "v1alpha1"}),
      kubeflow("XGBoostJob"),
      kubeflow("JAXJob"),
      kubeflow("PaddleJob"),
      {trainer, {"v1alpha1"}, "TrainJob", "trainjobs", {}, "trainjob", state, true},
      {trainer, {"v1alpha1"}, "TrainingRuntime", "trainingruntimes", {}, "trainingruntime", {age}},
      {trainer, {"v1alpha1"}, "ClusterTrainingRuntime", "clustertrainingruntimes", {},
       "clustertrainingruntime", {age}, false, false},
      {"jobset.x-k8s.io", {"v1alpha2"}, "JobSet", "jobsets", {"js"}, "jobset",
       {{"TerminalState", "/status/terminalState"}, {"Restarts", "/status/restarts"},
        {"Suspended", "/spec/suspend"}, age}, true},
      {volcano, {"v1alpha1"}, "Job", "jobs", {"vcjob", "vj"}, "vcjob",
       {{"Status", "/status/state/phase"}, {"minAvailable", "/status/minAvailable"},
        {"Runnings", "/status/running"}, age, {.name = "Queue", .pointer = "/spec/queue", .wide = true}},
       true},
      {volcano, {"v1alpha1"}, "CronJob", "cronjobs", {"cronvcjob", "cronvj"}, "cronjob", schedule},
      {.group = "scheduling.volcano.sh", .versions = {"v1beta1"}, .kind = "Queue",
       .plural = "queues", .short_names = {"q"}, .columns = {{"Parent", "/spec/parent"}},
       .namespaced = false, .source = Resource::kQueues},
      {"apps.kubedl.io", {"v1alpha1"}, "Cron", "crons", {}, "cron",
       {schedule[0], schedule[2], schedule[4], age}},
  };
  // clang-format on
}

}  // namespace

const std::vector<Resource>& Resources() {
  static const std::vector<Resource> kResources = MakeResources();
  return kResources;
}

const Resource& ResourceOfWord(const std::string& word) {
  const auto found = std::ranges::find(Resources(), word, &Resource::word);
  if (found == Resources().end()) throw std::logic_error("no resource is a " + word);
  return *found;
}

}  // namespace drover::kubernetes_api
