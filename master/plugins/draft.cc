#include "master/plugins/draft.h"

#include <absl/strings/str_replace.h>

#include <algorithm>

namespace drover::plugins {

v1::Role* Draft::Find(const std::string& role) {
  for (v1::Role& candidate : *spec.mutable_roles()) {
    if (candidate.name() == role) return &candidate;
  }
  return nullptr;
}

std::string Draft::Host(const v1::Role& role, int replica) const {
  std::string host =
      absl::StrReplaceAll(role.pod().hostname(), {{kReplica, absl::StrCat(replica)}});
  if (!role.pod().subdomain().empty() && dialect != Dialect::kKubeflow &&
      dialect != Dialect::kTfV1beta2)
    absl::StrAppend(&host, ".", role.pod().subdomain());
  return host;
}

std::vector<std::string> Draft::Hosts(const v1::Role& role) const {
  std::vector<std::string> hosts;
  // If the template fixes the host name, all replicas share it and it is listed once.
  for (int replica = 0;
       replica < role.replicas() && (replica == 0 || Host(role, replica) != hosts[0]); ++replica)
    hosts.push_back(Host(role, replica));
  return hosts;
}

void SetVariable(v1::Container& container, const std::string& name, const absl::AlphaNum& text) {
  v1::Variable& variable = *container.add_variables();
  variable.set_name(name);
  variable.set_text(absl::StrCat(text));
}

void SetVariableToReplica(v1::Container& container, const std::string& name, int plus) {
  v1::Variable& variable = *container.add_variables();
  variable.set_name(name);
  variable.set_replica_plus(plus);
}

std::vector<v1::Container*> WorkContainersOf(v1::Role& role) {
  std::vector<v1::Container*> containers = ContainersOf(role);
  std::erase_if(containers,
                [](const v1::Container* each) { return each->duty() != v1::DUTY_WORK; });
  return containers;
}

bool HasVariable(const v1::Container& container, const std::string& name) {
  return std::any_of(container.variables().begin(), container.variables().end(),
                     [&](const v1::Variable& variable) { return variable.name() == name; });
}

void RejectReservedVariables(const Draft& draft, const std::vector<std::string>& names) {
  for (const Cursor& variable : draft.at["trainer"]["env"].Children()) {
    if (std::ranges::count(names, variable["name"].node().text) > 0)
      variable["name"].Error("is reserved: the runtime sets it");
  }
}

v1::File TextFile(const std::string& path, const std::string& text, uint32_t mode) {
  v1::File file;
  file.set_path(path);
  file.set_text(text);
  file.set_mode(mode);
  return file;
}

void MountFiles(v1::Role& role, const std::string& volume, const std::string& path,
                const std::vector<v1::File>& files, bool all_containers) {
  v1::Volume& added = *role.mutable_pod()->add_volumes();
  added.set_name(volume);
  added.mutable_files()->mutable_files()->Add(files.begin(), files.end());
  for (v1::Container* container : ContainersOf(role)) {
    v1::VolumeMount& mount = *container->add_volume_mounts();
    mount.set_volume(volume);
    mount.set_path(path);
    if (!all_containers) break;
  }
}

void AddCommonFiles(Draft& draft, const std::string& volume, const std::vector<v1::File>& files) {
  v1::Volume& added = *draft.spec.mutable_pod_commons()->add_volumes();
  added.set_name(volume);
  added.mutable_files()->mutable_files()->Add(files.begin(), files.end());
}

std::vector<v1::File> SshKeyFiles(const std::string& path) {
  std::vector<v1::File> files;
  for (const char* name : {"id_rsa", "id_rsa.pub", "authorized_keys"}) {
    v1::File& file = files.emplace_back();
    file.set_path(name);
    // The files belong to root, so another user needs them world-readable. Root's own ssh refuses
    // such a key.
    file.set_mode(path == "/root/.ssh" ? 0600 : 0644);
    file.mutable_value()->set_protection(files.size() == 1 ? v1::PROTECTION_SSH_PRIVATE_KEY
                                                           : v1::PROTECTION_SSH_PUBLIC_KEY);
  }
  return files;
}

v1::Policy& AddPolicy(google::protobuf::RepeatedPtrField<v1::Policy>& policies, v1::Event event,
                      v1::Action action) {
  v1::Policy& policy = *policies.Add();
  policy.set_event(event);
  policy.set_action(action);
  return policy;
}

}  // namespace drover::plugins
