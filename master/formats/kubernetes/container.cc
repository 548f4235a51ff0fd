#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/model/object_key.h"
#include "common/model/pod.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/probes.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

// A request that is left out defaults to the limit.
Json RequestsOf(const Json& container) {
  Json requests = At(At(container, "resources"), "limits");
  requests.update(At(At(container, "resources"), "requests"));
  return requests;
}

int64_t RoundedUp(double amount) { return static_cast<int64_t>(std::ceil(amount - 1e-6)); }

v1::Resources TranslateResources(const Json& container_spec, v1::Container& container,
                                 v1::Placement& placement) {
  v1::Resources need;
  const Json requests = RequestsOf(container_spec);
  for (const auto& entry : requests.items()) {
    const double amount = entry.value();
    if (entry.key() == "cpu") {
      need.set_cpu_millis(RoundedUp(1000 * amount));
    } else if (entry.key() == "memory") {
      need.set_memory_bytes(RoundedUp(amount));
    } else if (IsSlotResource(entry.key())) {
      need.set_slots(need.slots() + amount);
      if (std::string profile; amount > 0 && RE2::FullMatch(entry.key(), ".*/mig-(.+)", &profile))
        placement.add_gpu_models(profile);
    } else if (entry.key() != "ephemeral-storage") {
      (*need.mutable_named())[entry.key()] = RoundedUp(amount);
    }
  }
  const Json& limits = At(At(container_spec, "resources"), "limits");
  container.set_cpu_request_millis(need.cpu_millis());
  container.mutable_limits()->set_slots(need.slots());
  container.mutable_limits()->set_cpu_millis(RoundedUp(1000 * limits.value("cpu", 0.0)));
  container.mutable_limits()->set_memory_bytes(RoundedUp(limits.value("memory", 0.0)));
  return need;
}

std::string FieldText(const std::string& path, const Cursor& at, const PodContext& context) {
  const std::map<std::string, std::string> fields = {
      {"metadata.name", context.names.pod},
      {"metadata.namespace", context.workspace},
      {"metadata.uid", "$(DROVER_JOB_ID)-$(DROVER_RANK)-$(DROVER_ATTEMPT)"},
      {"spec.nodeName", "$(DROVER_AGENT)"},
      {"spec.serviceAccountName", "default"},
      {"status.hostIP", "$(DROVER_AGENT_ADDRESS)"},
      {"status.hostIPs", "$(DROVER_AGENT_ADDRESS)"},
      {"status.podIP", "$(DROVER_ADDRESS)"},
      {"status.podIPs", "$(DROVER_ADDRESS)"}};
  if (fields.contains(path)) return fields.at(path);
  std::string section;
  std::string key;
  if (!RE2::FullMatch(path, R"(metadata\.(labels|annotations)\['(.+)'\])", &section, &key)) {
    at.Error(Quote(path) + " is not a field that a variable can have");
  } else if (const auto added = context.names.fields.find(key);
             added != context.names.fields.end()) {
    return added->second;
  } else if (const Json& own = At(At(context.pod_template, "metadata"), section);
             own.contains(key)) {
    return Verbatim(own[key]);
  } else {
    at.Warn("the pod has no " + Quote(key) + ", so the variable is empty");
  }
  return "";
}

std::string ResourceText(const Json& reference, const Json& own, const Cursor& at,
                         const PodContext& context) {
  const Json* container = &own;
  for (const Json& other : context.pod_template["spec"]["containers"]) {
    if (other["name"] == reference.value("containerName", "")) container = &other;
  }
  const std::string resource = reference["resource"];
  const bool limit = resource.starts_with("limits");
  const double amount = (limit ? At(At(*container, "resources"), "limits") : RequestsOf(*container))
                            .value(resource.substr(resource.find('.') + 1), 0.0);
  if (limit && amount == 0)
    at.Error("the container has no such limit, and the node's size is not known here");
  return absl::StrCat(RoundedUp(amount / reference.value("divisor", 1.0)));
}

v1::Source SourceOf(const char* kind, const Json& reference, const PodContext& context) {
  v1::Source source;
  source.set_object(ObjectKey::Of(kind, context.workspace, reference["name"].get<std::string>()));
  source.set_key(reference.value("key", ""));
  source.set_optional(reference.value("optional", false));
  return source;
}

void TranslateVariables(const Json& container_spec, const Cursor& at, const PodContext& context,
                        v1::Container& container) {
  for (const Json& env_from : At(container_spec, "envFrom")) {
    v1::Variable& variable = *container.add_variables();
    variable.set_name(env_from.value("prefix", ""));
    *variable.mutable_source() = env_from.contains("secretRef")
                                     ? SourceOf("secret", env_from["secretRef"], context)
                                     : SourceOf("configmap", env_from["configMapRef"], context);
  }
  const std::vector<Cursor> env_cursors = at["env"].Children();
  size_t index = 0;
  for (const Json& entry : At(container_spec, "env")) {
    const Cursor value_at = index < env_cursors.size() ? env_cursors[index++]["valueFrom"] : at;
    v1::Variable& variable = *container.add_variables();
    variable.set_name(entry["name"].get<std::string>());
    const Json& from = At(entry, "valueFrom");
    variable.set_text(entry.value("value", ""));
    if (from.contains("fieldRef"))
      variable.set_text(FieldText(from["fieldRef"]["fieldPath"], value_at, context));
    if (from.contains("resourceFieldRef"))
      variable.set_text(ResourceText(from["resourceFieldRef"], container_spec, value_at, context));
    if (from.contains("configMapKeyRef"))
      *variable.mutable_source() = SourceOf("configmap", from["configMapKeyRef"], context);
    if (from.contains("secretKeyRef"))
      *variable.mutable_source() = SourceOf("secret", from["secretKeyRef"], context);
  }
}

void TranslateMounts(const Json& container_spec, const Cursor& at, const Json& volumes,
                     v1::Container& container) {
  for (const Json& entry : At(container_spec, "volumeMounts")) {
    const auto volume = std::find_if(volumes.begin(), volumes.end(), [&](const Json& candidate) {
      return candidate["name"] == entry["name"];
    });
    if (volume == volumes.end())
      return at["volumeMounts"].Error("the pod has no volume " +
                                      Quote(entry["name"].get<std::string>()));
    v1::VolumeMount& mount = *container.add_volume_mounts();
    const std::string path = entry["mountPath"];
    mount.set_volume(entry["name"].get<std::string>());
    mount.set_path(path.starts_with('/') ? path : "/" + path);
    mount.set_sub_path(entry.value("subPathExpr", Verbatim(entry.value("subPath", ""))));
    mount.set_read_only(entry.value("readOnly", false) ||
                        At(*volume, "persistentVolumeClaim").value("readOnly", false));
    const std::string propagation = entry.value("mountPropagation", "None");
    mount.set_propagation(propagation == "None"            ? ""
                          : propagation == "Bidirectional" ? "rshared"
                                                           : "rslave");
  }
}

void TranslateSecurity(const Json& container_spec, const Json& pod, v1::Container& container) {
  Json security = At(pod, "securityContext");
  security.update(At(container_spec, "securityContext"));
  if (security.contains("runAsUser")) container.set_run_as_user(security["runAsUser"]);
  if (security.contains("runAsGroup")) container.set_run_as_group(security["runAsGroup"]);
  container.set_refuse_root(security.value("runAsNonRoot", false));
  container.set_privileged(security.value("privileged", false));
  container.set_read_only_root(security.value("readOnlyRootFilesystem", false));
  for (const std::string name : At(At(security, "capabilities"), "add"))
    container.add_add_capabilities(name);
  for (const std::string name : At(At(security, "capabilities"), "drop"))
    container.add_drop_capabilities(name);
  if (!security.value("allowPrivilegeEscalation", true))
    container.add_security_options("no-new-privileges");
  if (At(security, "seccompProfile").value("type", "") == "Unconfined")
    container.add_security_options("seccomp=unconfined");
  if (At(security, "appArmorProfile").value("type", "") == "Unconfined")
    container.add_security_options("apparmor=unconfined");
}

}  // namespace

bool IsSlotResource(const std::string& name) {
  static const RE2 kSlots(R"((nvidia|amd)\.com/gpu|nvidia\.com/mig-.+)");
  return RE2::FullMatch(name, kSlots);
}

std::optional<int> NamedPort(const Json& container, const std::string& name) {
  for (const Json& port : At(container, "ports")) {
    if (port.value("name", "") == name) return port["containerPort"].get<int>();
  }
  return std::nullopt;
}

v1::Resources TranslateContainer(const Json& container_spec, const Cursor& at,
                                 const PodContext& context, v1::Container& container,
                                 v1::Placement& placement) {
  const Json& pod = context.pod_template["spec"];
  container.set_name(container_spec["name"].get<std::string>());
  container.set_image(container_spec.value("image", ""));
  if (container.image().empty()) at["image"].Error("is required");
  const bool moving_tag =
      !RE2::PartialMatch(container.image(), ":[^/]+$") || container.image().ends_with(":latest");
  const std::string policy =
      container_spec.value("imagePullPolicy", moving_tag ? "Always" : "IfNotPresent");
  container.set_force_pull(policy == "Always");
  container.set_never_pull(policy == "Never");
  for (const std::string word : At(container_spec, "command")) container.add_command(word);
  for (const std::string word : At(container_spec, "args")) container.add_args(word);
  container.set_start_dir(container_spec.value("workingDir", ""));
  TranslateVariables(container_spec, at, context, container);
  TranslateMounts(container_spec, at, At(pod, "volumes"), container);
  TranslateSecurity(container_spec, pod, container);
  TranslateProbesAndHooks(container_spec, at, container);
  return TranslateResources(container_spec, container, placement);
}

}  // namespace drover::formats::kubernetes
