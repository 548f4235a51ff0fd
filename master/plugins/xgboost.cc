// XGBoost: where its tracker is.

#include <absl/strings/str_join.h>

#include <algorithm>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void ValidateXgboost(Draft& draft, const Json& /*options*/) {
  RejectReservedVariables(
      draft, {"DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER"});
}

// The workers' names and port are for LightGBM.
void SetXgboostJobVariables(Draft& draft) {
  const v1::Role& master = *draft.Find("master");
  const v1::Role* worker = draft.Find("worker");
  const int workers = worker != nullptr ? worker->replicas() : 0;
  for (v1::Role& role : *draft.spec.mutable_roles()) {
    for (v1::Container* container : WorkContainersOf(role)) {
      SetVariable(*container, "MASTER_ADDR", draft.Host(master, 0));
      SetVariable(*container, "MASTER_PORT", draft.ports["master"]);
      SetVariable(*container, "WORLD_SIZE", 1 + workers);
      SetVariableToReplica(*container, "RANK", &role == worker ? 1 : 0);
      if (workers == 0) continue;
      SetVariable(*container, "WORKER_ADDRS", absl::StrJoin(draft.Hosts(*worker), ","));
      SetVariable(*container, "WORKER_PORT", draft.ports["worker"]);
    }
  }
}

void SetTrackerVariables(Draft& draft, const Json& /*options*/) {
  if (draft.dialect == Dialect::kKubeflow) return SetXgboostJobVariables(draft);
  v1::Role* role = draft.Trainer();
  if (role == nullptr) return;
  v1::Container& container = *role->mutable_container();
  SetVariable(container, "DMLC_TRACKER_URI", draft.Host(*role, 0));
  SetVariable(container, "DMLC_TRACKER_PORT", kTrainerPort);
  SetVariableToReplica(container, "DMLC_TASK_ID");
  SetVariable(container, "DMLC_NUM_WORKER",
              role->replicas() * std::max(1, static_cast<int>(container.limits().slots())));
}

}  // namespace

Plugin XgboostPlugin() {
  return {.name = "xgboost",
          .ml_policy = Schema::Object({}),
          .validate = ValidateXgboost,
          .enforce_ml_policy = SetTrackerVariables};
}

}  // namespace drover::plugins
