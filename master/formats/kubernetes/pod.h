#pragma once

#include "master/plugins/draft.h"

namespace drover::formats::kubernetes {

// What a kind says about the pods of one template. The names may hold kReplica and kJobName.
struct PodNames {
  std::string role;
  std::string pod;
  std::string subdomain;
  // The container that its framework is in. The default is the first.
  std::string main_container;
  // Labels and annotations that the kind adds, for field references.
  std::map<std::string, std::string> fields;
};

// Adds a role from what PodTemplate read at `at`. Its grace period and its priority class go to
// the job.
v1::Role& AddRole(plugins::Draft& draft, const Json& pod_template, const Cursor& at,
                  const PodNames& names, int replicas);

// Adds the nodes that a pod's spec asks for.
void TranslatePlacement(const Json& given, v1::Placement& placement);

// The number of a named port of the template's main container.
std::optional<int> NamedPort(const Json& container, const std::string& name);

// Whether a resource, such as "nvidia.com/gpu", is counted in slots.
bool IsSlotResource(const std::string& name);

// container.cc
struct ContainerSetting {
  const Json& pod_template;
  const PodNames& names;
  const std::string& workspace;
};
// Returns what the container asks of its node.
v1::Resources TranslateContainer(const Json& given, const Cursor& at,
                                 const ContainerSetting& setting, v1::Container& container,
                                 v1::Placement& placement);

}  // namespace drover::formats::kubernetes
