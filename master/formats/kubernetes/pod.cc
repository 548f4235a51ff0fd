#include "master/formats/kubernetes/pod.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "common/model/object_key.h"
#include "master/formats/kubernetes/constraints.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

template <typename Combine>
void Merge(const v1::Resources& other, Combine combine, v1::Resources& into) {
  into.set_slots(combine(into.slots(), other.slots()));
  into.set_cpu_millis(combine(into.cpu_millis(), other.cpu_millis()));
  into.set_memory_bytes(combine(into.memory_bytes(), other.memory_bytes()));
  for (const auto& [name, amount] : other.named())
    (*into.mutable_named())[name] = combine((*into.mutable_named())[name], amount);
}

void TranslatePorts(const Json& container, v1::Role& role) {
  for (const Json& port_spec : At(container, "ports")) {
    const std::string protocol = absl::AsciiStrToLower(port_spec["protocol"].get<std::string>());
    if (role.pod().host_network())
      role.add_host_ports(port_spec["containerPort"].dump() + "/" + protocol);
    if (port_spec.value("hostPort", 0) == 0 || role.pod().host_network()) continue;
    v1::PublishedPort& port = *role.mutable_pod()->add_ports();
    port.set_container_port(port_spec["containerPort"]);
    port.set_host_port(port_spec["hostPort"]);
    port.set_host_address(port_spec.value("hostIP", ""));
    port.set_protocol(protocol);
  }
}

void TranslateContainers(const Cursor& at, const PodContext& context, v1::Role& role) {
  const Json& pod_spec = context.pod_template["spec"];
  const Json& containers = pod_spec["containers"];
  const auto named =
      std::find_if(containers.begin(), containers.end(), [&](const Json& container_spec) {
        return container_spec["name"] == context.names.main_container;
      });
  const Json* main = named != containers.end() ? &*named : &containers[0];
  // Init containers run one by one, and all the others together.
  v1::Resources largest_init;
  const auto larger = [](auto a, auto b) { return std::max(a, b); };
  for (const std::string section : {"initContainers", "containers"}) {
    const std::vector<Cursor> cursors = at[section].Children();
    size_t index = 0;
    for (const Json& container_spec : At(pod_spec, section)) {
      v1::Container& container = &container_spec == main ? *role.mutable_container()
                                                         : *role.mutable_pod()->add_containers();
      container.set_duty(section == "containers"                    ? v1::DUTY_WORK
                         : container_spec.contains("restartPolicy") ? v1::DUTY_SIDECAR
                                                                    : v1::DUTY_INIT);
      const v1::Resources need =
          TranslateContainer(container_spec, index < cursors.size() ? cursors[index++] : at,
                             context, container, *role.mutable_placement());
      container.duty() == v1::DUTY_INIT ? Merge(need, larger, largest_init)
                                        : Merge(need, std::plus(), *role.mutable_resources());
      TranslatePorts(container_spec, role);
    }
  }
  Merge(largest_init, larger, *role.mutable_resources());
}

void TranslateFiles(const Json& source, const std::string& object, v1::Volume& volume) {
  for (const Json& item :
       At(source, "items").empty() ? Json::array({Json::object()}) : source["items"]) {
    v1::File& file = *volume.mutable_files()->add_files();
    file.set_path(item.value("path", ""));
    file.set_mode(item.value("mode", source["defaultMode"].get<int>()));
    file.mutable_source()->set_object(object);
    file.mutable_source()->set_key(item.value("key", ""));
    file.mutable_source()->set_optional(source.value("optional", false));
  }
}

void TranslateVolume(const Json& volume_spec, const std::string& workspace, v1::Volume& volume) {
  const auto key = [&](const char* kind, const Json& name) {
    return ObjectKey::Of(kind, workspace, name.get<std::string>());
  };
  volume.set_name(volume_spec["name"].get<std::string>());
  if (volume_spec.contains("hostPath")) {
    volume.mutable_host()->set_path(volume_spec["hostPath"]["path"].get<std::string>());
    volume.mutable_host()->set_type(volume_spec["hostPath"].value("type", ""));
  } else if (volume_spec.contains("persistentVolumeClaim")) {
    volume.set_claim(key("pvc", volume_spec["persistentVolumeClaim"]["claimName"]));
  } else if (volume_spec.contains("ownClaim")) {
    volume.set_own_claim(volume.name());
  } else if (volume_spec.contains("configMap")) {
    TranslateFiles(volume_spec["configMap"], key("configmap", volume_spec["configMap"]["name"]),
                   volume);
  } else if (volume_spec.contains("secret")) {
    TranslateFiles(volume_spec["secret"], key("secret", volume_spec["secret"]["secretName"]),
                   volume);
  } else {
    volume.mutable_scratch()->set_in_memory(At(volume_spec, "emptyDir").value("medium", "") ==
                                            "Memory");
    volume.mutable_scratch()->set_bytes(At(volume_spec, "emptyDir").value("sizeLimit", int64_t{0}));
  }
}

void TranslatePodSettings(const Json& pod_spec, const PodContext& context, v1::Pod& pod) {
  pod.set_name(context.names.pod);
  for (const auto& [key, value] : context.names.fields) {
    if (absl::StrContains(value, "$(")) (*pod.mutable_labels())[key] = value;
  }
  for (const auto& annotation : At(At(context.pod_template, "metadata"), "annotations").items())
    (*pod.mutable_annotations())[annotation.key()] = annotation.value();
  pod.set_hostname(pod_spec.value("hostname", context.names.pod));
  pod.set_subdomain(pod_spec.value("subdomain", context.names.subdomain));
  pod.set_host_network(pod_spec.value("hostNetwork", false));
  pod.set_host_ipc(pod_spec.value("hostIPC", false));
  pod.set_host_pid(pod_spec.value("hostPID", false));
  pod.set_share_pids(pod_spec.value("shareProcessNamespace", false));
  for (const Json& alias : At(pod_spec, "hostAliases"))
    pod.add_hosts(alias.value("ip", "") + " " +
                  absl::StrJoin(alias["hostnames"].get<std::vector<std::string>>(), " "));
  const Json& security = At(pod_spec, "securityContext");
  if (security.contains("fsGroup")) pod.set_fs_group(security["fsGroup"]);
  for (const Json& group : At(security, "supplementalGroups")) pod.add_groups(group);
  for (const Json& sysctl : At(security, "sysctls"))
    (*pod.mutable_sysctls())[sysctl["name"].get<std::string>()] = sysctl["value"];
  for (const Json& secret : At(pod_spec, "imagePullSecrets"))
    pod.add_pull_secrets(
        ObjectKey::Of("secret", context.workspace, secret["name"].get<std::string>()));
  for (const Json& volume : At(pod_spec, "volumes"))
    TranslateVolume(volume, context.workspace, *pod.add_volumes());
}

}  // namespace

v1::LabelTerm TermOf(const Json& selector_term) {
  static const std::map<std::string, v1::Operator> kOperators = {
      {"In", v1::OPERATOR_IN},         {"NotIn", v1::OPERATOR_NOT_IN},
      {"Exists", v1::OPERATOR_EXISTS}, {"DoesNotExist", v1::OPERATOR_DOES_NOT_EXIST},
      {"Gt", v1::OPERATOR_GREATER},    {"Lt", v1::OPERATOR_LESS}};
  v1::LabelTerm term;
  for (const char* section : {"matchExpressions", "matchFields"}) {
    for (const Json& expression : At(selector_term, section)) {
      v1::Requirement& requirement = *term.add_requirements();
      requirement.set_key(
          expression["key"] == "metadata.name" ? "agent" : expression["key"].get<std::string>());
      requirement.set_op(kOperators.at(expression["operator"]));
      for (const std::string value : At(expression, "values")) requirement.add_values(value);
    }
  }
  return term;
}

void TranslatePlacement(const Json& pod_spec, v1::Placement& placement) {
  Json labels = At(pod_spec, "nodeSelector");
  if (pod_spec.contains("nodeName")) labels["agent"] = pod_spec["nodeName"];
  for (const auto& label : labels.items()) {
    v1::Requirement& requirement = *placement.add_required();
    requirement.set_key(label.key());
    requirement.add_values(label.value().get<std::string>());
  }
  const Json& affinity = At(At(pod_spec, "affinity"), "nodeAffinity");
  for (const Json& term :
       At(At(affinity, "requiredDuringSchedulingIgnoredDuringExecution"), "nodeSelectorTerms"))
    *placement.add_alternatives() = TermOf(term);
  for (const Json& preference : At(affinity, "preferredDuringSchedulingIgnoredDuringExecution"))
    (*placement.add_preferred() = TermOf(preference["preference"]))
        .set_weight(preference["weight"]);
  for (const Json& toleration : At(pod_spec, "tolerations")) {
    v1::Taint& taint = *placement.add_tolerations();
    taint.set_key(toleration.value("key", ""));
    if (toleration.value("operator", "") != "Exists")
      taint.set_value(toleration.value("value", ""));
    if (const std::string effect = toleration.value("effect", ""); !effect.empty())
      taint.set_effect(effect == "PreferNoSchedule" ? v1::TAINT_EFFECT_PREFER_NO_SCHEDULE
                                                    : v1::TAINT_EFFECT_NO_SCHEDULE);
  }
}

v1::Role& AddRole(plugins::Draft& draft, const Json& pod_template, const Cursor& at,
                  const PodNames& names, int replicas) {
  const Json& pod_spec = pod_template["spec"];
  v1::JobSpec& spec = draft.spec;
  const PodContext context = {pod_template, names, spec.workspace()};
  v1::Role& role = *spec.add_roles();
  role.set_name(names.role);
  role.set_replicas(replicas);
  TranslatePodSettings(pod_spec, context, *role.mutable_pod());
  TranslatePlacement(pod_spec, *role.mutable_placement());
  TranslateConstraints(draft, pod_template, at, names, role);
  TranslateContainers(at["spec"], context, role);

  // A job has one grace period, and nobody may get less than they asked for.
  const int grace = pod_spec.value("terminationGracePeriodSeconds", 30);
  spec.mutable_grace_period()->set_seconds(std::max<int64_t>(grace, spec.grace_period().seconds()));
  if (pod_spec.contains("priorityClassName")) {
    const std::string key =
        ObjectKey::Of("priorityclass", "", pod_spec["priorityClassName"].get<std::string>());
    if (spec.priority_class().empty()) spec.set_priority_class(key);
    if (key != spec.priority_class())
      at["spec"]["priorityClassName"].Warn("has no effect: the whole job has " +
                                           spec.priority_class());
  }
  return role;
}

}  // namespace drover::formats::kubernetes
