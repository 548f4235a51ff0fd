#include "master/plugins/pod_labels.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace drover::plugins {

bool IsMasterRole(const std::string& role) {
  return role == "chief" || role == "master" || role == "launcher";
}

std::map<std::string, std::string> ReplicaLabelsOf(const v1::JobSpec& spec, const v1::Task& task) {
  if (!spec.origin().api_version().starts_with("kubeflow.org/") ||
      spec.roles(task.role()).name() != "worker")
    return {};
  const auto master = std::find_if(spec.roles().begin(), spec.roles().end(),
                                   [](const v1::Role& role) { return IsMasterRole(role.name()); });
  if (master == spec.roles().end()) {
    if (task.replica() == 0) return {{kJobRoleLabel, "master"}};
  } else if (master->name() == "launcher" && master->labels().contains(kReplicaIndexLabel)) {
    // Only a launcher that is also a worker has an index, which is 0.
    return {{kReplicaIndexLabel, absl::StrCat(task.replica() + 1)}};
  }
  return {};
}

}  // namespace drover::plugins
