// A Pod on its own: a job of one task.

#include <cstdint>
#include <string>

#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/pod.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

bool DraftBarePod(const Manifest& manifest, plugins::Draft& draft, Json& /*identity*/) {
  const Json& spec = manifest.spec();
  v1::Role& role =
      AddRole(draft, manifest.json, manifest.at, {.role = "main", .pod = draft.name}, 1);
  const std::string policy = spec.value("restartPolicy", "Always");
  role.set_restart_policy(policy == "Always"      ? v1::RESTART_POLICY_ALWAYS
                          : policy == "OnFailure" ? v1::RESTART_POLICY_ON_FAILURE
                                                  : v1::RESTART_POLICY_NEVER);
  if (policy != "Never") draft.spec.set_max_restarts(INT32_MAX);
  if (spec.contains("activeDeadlineSeconds"))
    *draft.spec.mutable_deadline() = SecondsOf(spec["activeDeadlineSeconds"]);
  return true;
}

}  // namespace

Kind PodKind() {
  return {.name = "Pod",
          .api_versions = {"v1"},
          .fields = {{"spec", PodSpec(BoundedInteger(1))}},
          .draft = DraftBarePod};
}

}  // namespace drover::formats::kubernetes
