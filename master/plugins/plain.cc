// What every TrainJob gets, with or without a framework.

#include <string>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void SetNodeCount(Draft& draft, const Json& /*options*/) {
  // With MPI the trainer is the launcher, and the nodes are another role.
  if (v1::Role* role = draft.Trainer();
      role != nullptr && draft.trainer.contains("numNodes") && role->name() != "launcher")
    role->set_replicas(draft.trainer["numNodes"]);
}

void WatchRuntime(Draft& draft, const Json& /*options*/) {
  draft.spec.add_uses(draft.trainer["runtime"].get<std::string>());
}

}  // namespace

Plugin PlainPlugin() {
  return {.name = "plain", .enforce_ml_policy = SetNodeCount, .watch = WatchRuntime};
}

}  // namespace drover::plugins
