// JAX: the variables for jax.distributed.initialize.

#include <absl/strings/str_cat.h>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void SetJaxJobVariables(Draft& draft) {
  v1::Role& worker = *draft.Find("worker");
  for (v1::Container* container : WorkContainersOf(worker)) {
    SetVariable(*container, "COORDINATOR_ADDRESS", draft.Host(worker, 0));
    SetVariable(*container, "COORDINATOR_PORT", draft.ports["worker"]);
    SetVariable(*container, "NUM_PROCESSES", worker.replicas());
    SetVariableToReplica(*container, "PROCESS_ID");
  }
}

void SetJaxVariables(Draft& draft, const Json& /*options*/) {
  if (draft.dialect == Dialect::kKubeflow) return SetJaxJobVariables(draft);
  v1::Role* role = draft.Trainer();
  if (role == nullptr) return;
  v1::Container& container = *role->mutable_container();
  SetVariable(container, "JAX_NUM_PROCESSES", role->replicas());
  SetVariableToReplica(container, "JAX_PROCESS_ID");
  SetVariable(container, "JAX_COORDINATOR_ADDRESS",
              absl::StrCat(draft.Host(*role, 0), ":", kTrainerPort));
}

}  // namespace

Plugin JaxPlugin() {
  return {.name = "jax", .ml_policy = Schema::Object({}), .enforce_ml_policy = SetJaxVariables};
}

}  // namespace drover::plugins
