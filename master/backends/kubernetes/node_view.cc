#include "master/backends/kubernetes/node_view.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <cstdint>

#include "common/base/limits.h"
#include "master/formats/kubernetes/pod.h"

namespace drover::kubernetes {
namespace {

bool IsInPool(const NodeView& node, const config::PodDefaults& settings) {
  bool restricted = false;
  for (const Json* pod : {&settings.with_gpus, &settings.without_gpus}) {
    const Json& selector = Field(*pod, "/spec/nodeSelector");
    if (selector.empty()) continue;
    restricted = true;
    if (std::ranges::includes(node.labels, selector.get<std::map<std::string, std::string>>()))
      return true;
  }
  return !restricted;
}

void AddLabelsAndTaints(const NodeView& node, const std::string& slot_resource,
                        v1::AgentInfo& info) {
  for (const Json& node_taint : node.taints) {
    // Kubernetes itself lets whatever asks for a GPU tolerate this one.
    if (TextAt(node_taint, "/key") == slot_resource) continue;
    v1::Taint& taint = *info.add_taints();
    taint.set_key(TextAt(node_taint, "/key"));
    taint.set_value(TextAt(node_taint, "/value"));
    taint.set_effect(TextAt(node_taint, "/effect") == "PreferNoSchedule"
                         ? v1::TAINT_EFFECT_PREFER_NO_SCHEDULE
                         : v1::TAINT_EFFECT_NO_SCHEDULE);
  }
  (*info.mutable_labels())["node"] = node.name;
  // Node Feature Discovery can add hundreds of labels, so those are the first to be left out.
  for (const bool features : {false, true}) {
    for (const auto& label : node.labels) {
      if (label.first.starts_with("feature.node.") == features &&
          info.labels_size() + info.taints_size() < limits::kLabels)
        info.mutable_labels()->insert({label.first, label.second});
    }
  }
}

// Returns the agent for one of the node's `parts` equal parts, without its name and slots.
v1::AgentInfo PartOf(const NodeView& node, const Amounts& free, int64_t parts,
                     const std::string& slot_resource) {
  v1::AgentInfo info;
  info.set_address(node.address);
  info.set_instance(node.uid);
  info.set_version(DROVER_VERSION);
  for (const char* runtime : {"docker", "pods", "kubernetes"}) info.add_runtimes(runtime);
  AddLabelsAndTaints(node, slot_resource, info);
  for (const auto& [name, amount] : free) {
    if (name == "cpu") info.set_cpu_millis(amount / parts);
    if (name == "memory") info.set_memory_bytes(amount / parts);
    if (name.find('/') != std::string::npos && !formats::kubernetes::IsSlotResource(name) &&
        info.resources_size() < limits::kNamedResources)
      (*info.mutable_resources())[name] = std::min(amount / parts, limits::kNamedAmount);
  }
  return info;
}

v1::Device SlotOf(const NodeView& node, const std::string& type, int index) {
  v1::Device device;
  device.set_kind(type);
  device.set_index(index);
  // The UUID is made up, since the kubelet chooses which GPU a pod gets.
  device.set_uuid(absl::StrCat(node.name, "-", type, "-", index));
  const auto model =
      node.labels.find(type == "cuda" ? "nvidia.com/gpu.product" : "amd.com/gpu.product-name");
  if (type != "cpu" && model != node.labels.end())
    device.set_model(absl::StrReplaceAll(model->second, {{"-", " "}, {"_", " "}}));
  return device;
}

}  // namespace

NodeView NodeViewOf(const Json& node) {
  NodeView view = {.name = TextAt(node, "/metadata/name"),
                   .uid = TextAt(node, "/metadata/uid"),
                   .ready = TextAt(ConditionOf(node, "Ready"), "/status") == "True",
                   .taints = Field(node, "/spec/taints"),
                   .capacity = AmountsOf(Field(node, "/status/capacity")),
                   .allocatable = AmountsOf(Field(node, "/status/allocatable"))};
  for (const auto& label : Field(node, "/metadata/labels").items())
    view.labels[label.key()] = label.value();
  for (const Json& address : Field(node, "/status/addresses")) {
    if (view.address.empty() && TextAt(address, "/type") == "InternalIP")
      view.address = TextAt(address, "/address");
  }
  return view;
}

std::vector<v1::AgentInfo> AgentsOfNode(const NodeView& node, const std::string& pool,
                                        const config::PodDefaults& settings, const Amounts& others,
                                        const std::map<std::string, std::set<int>>& held) {
  if (!IsInPool(node, settings) && held.empty()) return {};
  Amounts all = node.allocatable;
  Amounts free = all;
  for (const auto& [name, amount] : others) free[name] = std::max<int64_t>(free[name] - amount, 0);
  const std::string resource = ResourceOfSlots(settings.slot_type);
  const int64_t unit = std::max<int64_t>(settings.slot_cpu_millis, 1);
  int64_t slots = std::min<int64_t>(all[resource] / unit, limits::kSlotsPerAgent);
  int64_t taken = slots - free[resource] / unit;
  // The kubelet drops a GPU from `allocatable` while it is unhealthy or its device plugin restarts,
  // but its task keeps running. So such slots are kept, and counted as taken.
  const int64_t capacity_slots = std::min<int64_t>(
      node.capacity.contains(resource) && unit == 1 ? node.capacity.at(resource) : 0,
      limits::kSlotsPerAgent);
  taken += std::max<int64_t>(capacity_slots - slots, 0);
  slots = std::max(slots, capacity_slots);
  const int64_t size = settings.max_slots > 0 ? settings.max_slots : limits::kSlotsPerAgent;
  const int64_t parts = std::max<int64_t>((slots + size - 1) / size, 1);

  std::vector<v1::AgentInfo> agents(parts, PartOf(node, free, parts, resource));
  for (int64_t part = parts - 1; part >= 0; --part) {
    v1::AgentInfo& info = agents[part];
    info.set_pool(pool);
    info.set_name(absl::StrCat(pool, ":", node.name, part == 0 ? "" : absl::StrCat(":", part)));
    for (int64_t index = part * size; index < std::min(slots, (part + 1) * size); ++index)
      *info.add_devices() = SlotOf(node, settings.slot_type, static_cast<int>(index));
    const auto own = held.find(info.name());
    for (int slot = info.devices_size() - 1; slot >= 0 && taken > 0; --slot) {
      if (own != held.end() && own->second.contains(slot)) continue;
      info.mutable_devices(slot)->set_taken(true);
      --taken;
    }
  }
  return agents;
}

}  // namespace drover::kubernetes
