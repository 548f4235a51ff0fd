// XGBoost: where its tracker is.

#include <algorithm>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void ValidateXgboost(Draft& draft, const Json& /*options*/) {
  RejectReservedVariables(
      draft, {"DMLC_TRACKER_URI", "DMLC_TRACKER_PORT", "DMLC_TASK_ID", "DMLC_NUM_WORKER"});
}

void SetTrackerVariables(Draft& draft, const Json& /*options*/) {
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
