#pragma once

#include <map>
#include <optional>
#include <string>

#include "master/plugins/draft.h"

namespace drover::formats::kubernetes {

// The names that a kind gives to the pods of one template. They may contain kReplica and kJobName.
struct PodNames {
  std::string role;
  std::string pod;
  std::string subdomain;
  // The container that runs the framework. The default is the first.
  std::string main_container;
  // Labels and annotations that the kind adds, for field references.
  std::map<std::string, std::string> fields;
};

// Adds a role from what PodTemplate read at `at`. The template's grace period and priority class
// are applied to the whole job.
v1::Role& AddRole(plugins::Draft& draft, const Json& pod_template, const Cursor& at,
                  const PodNames& names, int replicas);

// Translates a selector's matchExpressions and matchFields.
v1::LabelTerm TermOf(const Json& selector_term);
// Adds a pod spec's node selector, node affinity and tolerations to `placement`.
void TranslatePlacement(const Json& pod_spec, v1::Placement& placement);

// Returns the number of the container's port with this name, if it has one.
std::optional<int> NamedPort(const Json& container, const std::string& name);

// Whether a resource, such as "nvidia.com/gpu", is counted in slots.
bool IsSlotResource(const std::string& name);

// What a container's translation needs to know of its pod.
struct PodContext {
  const Json& pod_template;
  const PodNames& names;
  const std::string& workspace;
};
// Fills in `container`, and returns the resources that it requests. Defined in container.cc.
v1::Resources TranslateContainer(const Json& container_spec, const Cursor& at,
                                 const PodContext& context, v1::Container& container,
                                 v1::Placement& placement);

}  // namespace drover::formats::kubernetes
