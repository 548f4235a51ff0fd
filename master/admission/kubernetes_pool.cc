#include "master/admission/kubernetes_pool.h"

#include <re2/re2.h>

#include <cmath>

#include "common/base/status.h"
#include "common/model/pod.h"
#include "master/formats/container.h"
#include "master/formats/kubernetes/overrides.h"
#include "master/formats/kubernetes/pod.h"

namespace drover::admission {
namespace {

absl::Status CheckFit(const config::PodDefaults& pool, const v1::Role& role) {
  const auto refuse = [](const char* what) { return Invalid(what, " in a Kubernetes pool"); };
  if (const double slots = role.resources().slots();
      pool.slot_type != "cpu" && slots != std::floor(slots))
    return refuse("slots: a GPU cannot be shared");
  // A shared process namespace, or a volume or container with a reserved name, would let the task
  // read its agent's files.
  if (role.pod().share_pids()) return refuse("shareProcessNamespace: is not supported");
  for (const v1::Volume& volume : role.pod().volumes()) {
    if (RE2::FullMatch(volume.name(), "drover-(state|[0-9a-f]{12})"))
      return refuse("volumes: this name is Drover's own");
  }
  for (const v1::Container* container : ContainersOf(role)) {
    if (RE2::FullMatch(container->name(), "drover-(agent|prepare)"))
      return refuse("containers: this name is Drover's own");
    if (!HasImage(*container)) return refuse("image: is required");
    if (!container->devices().empty()) return refuse("devices: only a device plugin can give them");
    if (const std::string& network = container->network();
        !network.empty() && network != "bridge" && network != "host")
      return refuse("network: must be bridge or host");
  }
  return absl::OkStatus();
}

// Turns a requirement on "agent" into one on "node" if its value is a node's name, since in
// Kubernetes the two names differ.
void UseNodeNames(google::protobuf::RepeatedPtrField<v1::Requirement>& requirements) {
  for (v1::Requirement& requirement : requirements) {
    if (requirement.key() == "agent" && !requirement.values().empty() &&
        requirement.values(0).find(':') == std::string::npos)
      requirement.set_key("node");
  }
}

}  // namespace

absl::Status FitToKubernetes(const config::PodDefaults& pool, v1::Role& role) {
  RETURN_IF_ERROR(CheckFit(pool, role));
  ASSIGN_OR_RETURN(const Json overrides,
                   formats::kubernetes::ReadOverrides(role.container().pod_spec_json()));
  v1::Placement& placement = *role.mutable_placement();
  formats::kubernetes::TranslatePlacement(
      formats::kubernetes::MergeOverrides(pool.For(role.resources().slots()), overrides)
          .value("spec", Json::object()),
      placement);
  UseNodeNames(*placement.mutable_required());
  for (auto* terms : {placement.mutable_alternatives(), placement.mutable_preferred()}) {
    for (v1::LabelTerm& term : *terms) UseNodeNames(*term.mutable_requirements());
  }
  return absl::OkStatus();
}

}  // namespace drover::admission
