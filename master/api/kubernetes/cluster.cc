// Shows agents as nodes, workspaces as namespaces, and queues as Volcano's.

#include <absl/strings/str_cat.h>

#include "common/model/object_key.h"
#include "master/api/kubernetes/selection.h"
#include "master/formats/kubernetes/default_runtimes.h"

namespace drover::kubernetes_api {
namespace {

// Such an object has no history, so its version is a digest of its content.
ItemPtr UnversionedItem(const Resource& resource, Json object) {
  Json& metadata = object["metadata"];
  metadata["uid"] = UidOf(resource.kind + metadata["name"].get<std::string>());
  metadata["resourceVersion"] = absl::StrCat(std::hash<std::string>()(object.dump()) >> 2);
  return MakeItem(resource, std::move(object));
}

Json NodeOf(const v1::Agent& agent) {
  const v1::AgentInfo& info = agent.info();
  Json node;
  node["metadata"] = {{"name", info.name()}, {"creationTimestamp", TimeText(agent.state_time())}};
  Json& labels = node["metadata"]["labels"] = {{"drover/pool", info.pool()}};
  for (const auto& [key, value] : info.labels()) labels[key] = value;

  node["spec"] = Json::object();
  if (agent.closure().availability() != v1::AVAILABILITY_ENABLED ||
      !agent.health().hold_reason().empty())
    node["spec"]["unschedulable"] = true;
  for (const v1::Taint& taint : info.taints())
    node["spec"]["taints"].push_back(
        {{"key", taint.key()},
         {"value", taint.value()},
         {"effect", taint.effect() == v1::TAINT_EFFECT_PREFER_NO_SCHEDULE ? "PreferNoSchedule"
                                                                          : "NoSchedule"}});

  std::map<std::string, int64_t> counts(info.resources().begin(), info.resources().end());
  for (const v1::Device& device : info.devices())
    ++counts[device.kind() == "rocm" ? "amd.com/gpu" : "nvidia.com/gpu"];
  Json capacity = {{"cpu", absl::StrCat(info.cpu_millis(), "m")},
                   {"memory", absl::StrCat(info.memory_bytes() / 1024, "Ki")}};
  for (const auto& [name, count] : counts) capacity[name] = absl::StrCat(count);
  Json& status = node["status"] = {{"capacity", capacity}, {"allocatable", capacity}};
  status["addresses"].push_back({{"type", "InternalIP"}, {"address", info.address()}});
  const bool connected = agent.state() == v1::AGENT_STATE_CONNECTED;
  status["conditions"].push_back(
      {{"type", "Ready"},
       {"status", !connected               ? "Unknown"
                  : info.trouble().empty() ? "True"
                                           : "False"},
       {"message", connected ? info.trouble() : "its agent is out of contact"},
       {"lastTransitionTime", TimeText(agent.state_time())}});
  Json& system = status["nodeInfo"] = {{"kubeletVersion", "drover-" + info.version()},
                                       {"operatingSystem", "linux"},
                                       {"architecture", labels.value("kubernetes.io/arch", "")},
                                       {"bootID", info.boot_id()}};
  // Typed clients require these.
  for (const char* key : {"containerRuntimeVersion", "kernelVersion", "kubeProxyVersion",
                          "machineID", "osImage", "systemUUID"})
    system[key] = "";
  return node;
}

absl::StatusOr<std::vector<Json>> ListNodes(const Exchange& x) {
  std::vector<Json> nodes;
  v1::ListAgentsRequest request;
  request.mutable_page()->set_size(1000);
  do {
    ASSIGN_OR_RETURN(const v1::ListAgentsResponse page, x.requester.Call(request));
    for (const v1::Agent& agent : page.agents()) nodes.push_back(NodeOf(agent));
    request.mutable_page()->set_token(page.next_page_token());
  } while (!request.page().token().empty());
  return nodes;
}

absl::StatusOr<std::vector<Json>> ListNamespaces(const Exchange& x) {
  ASSIGN_OR_RETURN(const auto listed, x.requester.Call(v1::ListWorkspacesRequest()));
  ASSIGN_OR_RETURN(const auto objects, x.requester.Call(v1::ListObjectVersionsRequest()));
  ASSIGN_OR_RETURN(const v1::Cluster cluster, x.requester.Call(v1::GetClusterRequest()));
  std::set<std::string> names;
  for (const v1::Workspace& workspace : listed.workspaces()) names.insert(workspace.name());
  for (const v1::ObjectVersion& object : objects.objects()) {
    if (const ObjectKey key = ObjectKey::Parse(object.key()).value(); !key.is_global())
      names.insert(key.workspace);
  }
  // Without roles, a workspace needs no creating, and so every one exists.
  if (cluster.authorization() == "basic") names.insert({kDefaultWorkspace, x.name});
  std::vector<Json> namespaces;
  for (const std::string& name : names) {
    if (!IsDnsLabel(name)) continue;
    namespaces.push_back(
        {{"metadata", {{"name", name}, {"labels", {{"kubernetes.io/metadata.name", name}}}}},
         {"spec", Json::object()},
         {"status", {{"phase", "Active"}}}});
  }
  return namespaces;
}

Json QuantitiesOf(const v1::Amounts& amounts) {
  Json quantities = Json::object();
  for (const auto& [name, amount] : amounts.of()) {
    const int64_t millis = std::llround(std::min(amount, 9e15) * 1000);
    quantities[name == "cpus"    ? "cpu"
               : name == "slots" ? "nvidia.com/gpu"
                                 : name] =
        millis % 1000 == 0 ? absl::StrCat(millis / 1000) : absl::StrCat(millis, "m");
  }
  return quantities;
}

// Where several pools have a queue of one name, it is the default compute pool's.
absl::StatusOr<std::vector<Json>> ListQueues(const Exchange& x) {
  ASSIGN_OR_RETURN(const auto listed, x.requester.Call(v1::ListQueuesRequest()));
  ASSIGN_OR_RETURN(const auto pools, x.requester.Call(v1::ListPoolsRequest()));
  const auto compute = std::ranges::find(pools.pools(), true, &v1::Pool::default_compute);
  std::map<std::string, const v1::Queue*> by_name;
  for (const v1::Queue& queue : listed.queues()) {
    if (!by_name.emplace(queue.name(), &queue).second && compute != pools.pools().end() &&
        queue.pool() == compute->name())
      by_name[queue.name()] = &queue;
  }
  std::vector<Json> queues;
  queues.reserve(by_name.size());
  for (const auto& [name, queue] : by_name) {
    queues.push_back(
        {{"metadata", {{"name", name}, {"annotations", {{"drover/pool", queue->pool()}}}}},
         {"spec",
          {{"weight", std::max<int64_t>(1, std::llround(queue->weight()))},
           {"parent", queue->parent().empty() ? "root" : queue->parent()},
           {"reclaimable", queue->reclaimable()},
           {"capability", QuantitiesOf(queue->cap())},
           {"deserved", QuantitiesOf(queue->deserved())},
           {"guarantee", {{"resource", QuantitiesOf(queue->guarantee())}}}}},
         {"status",
          {{"state", queue->closed() ? "Closed" : "Open"},
           {"allocated", QuantitiesOf(queue->used())},
           {"pending", queue->jobs_waiting()},
           {"running", queue->jobs() - queue->jobs_waiting()},
           {"completed", queue->jobs_completed()}}}});
    if (queue->weight() != queues.back()["spec"]["weight"])
      queues.back()["metadata"]["annotations"][kExactWeight] = absl::StrCat(queue->weight());
  }
  return queues;
}

}  // namespace

absl::StatusOr<Items> ListUnversioned(Exchange& x) {
  const Resource::Source source = x.resource->source;
  ASSIGN_OR_RETURN(std::vector<Json> objects, source == Resource::kNodes    ? ListNodes(x)
                                              : source == Resource::kQueues ? ListQueues(x)
                                                                            : ListNamespaces(x));
  Items items;
  for (Json& object : objects) items.push_back(UnversionedItem(*x.resource, std::move(object)));
  return items;
}

const Items& BuiltInItems(const Resource& resource) {
  static const std::map<std::string, Items> kByWord = [] {
    std::map<std::string, Items> by_word = {{"", {}}};
    const auto add = [&](const std::string& word, Json object) {
      object["metadata"]["uid"] = UidOf(object.dump());
      object["metadata"]["resourceVersion"] = "1";
      by_word[word].push_back(MakeItem(ResourceOfWord(word), std::move(object)));
    };
    for (const Json& runtime : formats::kubernetes::DefaultRuntimeManifests())
      add("clustertrainingruntime", runtime);
    // Kubeflow's SDK warns without it. The version is that of the API which Drover reads.
    add("configmap",
        {{"metadata", {{"name", "kubeflow-trainer-public"}, {"namespace", "kubeflow-system"}}},
         {"data", {{"kubeflow_trainer_version", "v2.2.0"}}}});
    return by_word;
  }();
  return kByWord.at(kByWord.contains(resource.word) ? resource.word : "");
}

}  // namespace drover::kubernetes_api
