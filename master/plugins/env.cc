// Volcano's `env`: each task's index.

#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void SetTaskIndex(Draft& draft, const Json& /*options*/) {
  for (v1::Role& role : *draft.spec.mutable_roles()) {
    for (v1::Container* container : ContainersOf(role)) {
      for (const char* name : {"VK_TASK_INDEX", "VC_TASK_INDEX"})
        SetVariableToReplica(*container, name);
    }
  }
}

}  // namespace

Plugin EnvPlugin() {
  return {.name = "env", .volcano_flags = Json::object(), .enforce_ml_policy = SetTaskIndex};
}

}  // namespace drover::plugins
