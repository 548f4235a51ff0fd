#include "master/core/queues/shapes.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/model/pod.h"

namespace drover::core {
namespace {

// A trait is a pair of a kind of slot and a runtime, since a container may have an image for one
// kind and none for another.
constexpr std::array<const char*, 3> kKinds = {"cpu", "cuda", "rocm"};

constexpr std::array<const char*, 3> kRuntimes = {"process", "docker", "pods"};

scheduler::Traits Trait(size_t kind, const std::string& runtime) {
  const size_t index = std::ranges::find(kRuntimes, runtime) - kRuntimes.begin();
  return index < kRuntimes.size() ? 1U << (kRuntimes.size() * kind + index) : 0;
}

bool HasImage(const v1::Container& container, const std::string& kind) {
  const auto variant = container.variants().find(kind);
  return !container.image().empty() ||
         (variant != container.variants().end() && !variant->second.image().empty());
}

void SetNamed(const google::protobuf::Map<std::string, int64_t>& named,
              scheduler::Resources& resources) {
  for (const auto& [name, amount] : named) {
    if (amount > 0) resources.named.emplace_back(name, amount);
  }
  std::ranges::sort(resources.named);
}

scheduler::Resources NeedOf(const v1::Role& role, int64_t slot_millis) {
  const v1::Resources& requested = role.resources();
  scheduler::Resources need = {slot_millis, requested.cpu_millis(), requested.memory_bytes(),
                               slot_millis == 0 ? 1 : 0};
  for (const std::string& port : HostPortsOf(role))
    need.named.emplace_back(std::string(scheduler::kHostPort) + port, 1);
  SetNamed(requested.named(), need);
  return need;
}

scheduler::Selector SelectorOf(const v1::Placement& placement) {
  scheduler::Selector selector = {
      .models = {placement.gpu_models().begin(), placement.gpu_models().end()},
      .required = TermOf(placement.required())};
  for (const v1::LabelTerm& term : placement.alternatives())
    selector.alternatives.push_back(TermOf(term.requirements()));
  for (const v1::LabelTerm& term : placement.preferred()) {
    selector.preferred.push_back({std::max(term.weight(), 1), TermOf(term.requirements())});
  }
  for (const v1::Taint& tolerated : placement.tolerations()) {
    scheduler::Toleration& toleration =
        selector.tolerations.emplace_back(scheduler::Toleration{tolerated.key()});
    if (tolerated.has_value()) toleration.value = tolerated.value();
    if (tolerated.effect() != v1::TAINT_EFFECT_UNSPECIFIED)
      toleration.soft = tolerated.effect() == v1::TAINT_EFFECT_PREFER_NO_SCHEDULE;
  }
  return selector;
}

}  // namespace

scheduler::Term TermOf(const google::protobuf::RepeatedPtrField<v1::Requirement>& requirements) {
  static_assert(static_cast<int>(scheduler::Requirement::Operator::kLess) == v1::OPERATOR_LESS);
  scheduler::Term term;
  for (const v1::Requirement& requirement : requirements) {
    term.push_back({requirement.key(),
                    static_cast<scheduler::Requirement::Operator>(requirement.op()),
                    {requirement.values().begin(), requirement.values().end()}});
  }
  return term;
}

scheduler::TaskShape ShapeOf(const v1::Role& role, int count) {
  const int64_t slot_millis = std::llround(role.resources().slots() * scheduler::kWholeSlot);
  scheduler::TaskShape shape = {NeedOf(role, slot_millis), count, SelectorOf(role.placement())};
  shape.selector.accepts = 0;
  for (size_t kind = 0; kind < kKinds.size(); ++kind) {
    const bool has_image = HasImage(role.container(), slot_millis == 0 ? "cpu" : kKinds.at(kind));
    shape.selector.accepts |= Trait(kind, role.has_pod() ? "pods"
                                          : has_image    ? "docker"
                                                         : "process");
  }
  return shape;
}

scheduler::Grant GrantOf(const v1::Role& role, const v1::Attempt& attempt, scheduler::NodeId node) {
  return {.node = node,
          .used = NeedOf(role, attempt.slot_millis()),
          .slots = {attempt.slots().begin(), attempt.slots().end()}};
}

scheduler::NodeSpec NodeSpecOfInfo(const v1::AgentInfo& info, int64_t max_aux) {
  scheduler::NodeSpec spec = {.capacity = {0, info.cpu_millis(), info.memory_bytes(), max_aux},
                              .traits = 0,
                              .labels = {info.labels().begin(), info.labels().end()}};
  SetNamed(info.resources(), spec.capacity);
  spec.labels["agent"] = info.name();
  for (const v1::Device& device : info.devices()) {
    spec.slots.push_back(
        {device.model(), device.kind() != "cpu", device.link_group(), device.numa_group()});
  }
  for (const v1::Taint& taint : info.taints()) {
    spec.taints.push_back(
        {taint.key(), taint.value(), taint.effect() == v1::TAINT_EFFECT_PREFER_NO_SCHEDULE});
  }
  const std::string name = info.devices().empty() ? "cpu" : info.devices(0).kind();
  const size_t kind = std::ranges::find(kKinds, name) - kKinds.begin();
  for (const std::string& runtime : info.runtimes()) spec.traits |= Trait(kind, runtime);
  return spec;
}

}  // namespace drover::core
