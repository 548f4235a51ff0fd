// PaddlePaddle: the variables of paddle.distributed.launch.

#include <absl/strings/str_cat.h>

#include <string>

#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

// The launcher that finds its own IP address in PADDLE_MASTER serves the others, so the first task
// must have that address there, and not its name.
void GiveFirstTaskItsAddress(v1::Role& role, int port) {
  if (role.replicas() == 1) {
    for (v1::Container* container : WorkContainersOf(role))
      SetVariable(*container, "PADDLE_MASTER", absl::StrCat("$(DROVER_ADDRESS):", port));
    return;
  }
  // A role's replicas share their variables, so a shell must tell them apart.
  const std::string script = absl::StrCat(
      R"([ "$DROVER_REPLICA" != 0 ] || PADDLE_MASTER=$DROVER_ADDRESS:)", port, R"(; exec "$@")");
  for (const char* word : {"/bin/sh", "-c", script.c_str(), "sh"})
    role.mutable_container()->add_wrapper(word);
}

void SetPaddleVariables(Draft& draft, const Json& /*options*/) {
  // With masters the job has parameter servers, and otherwise it is collective.
  v1::Role* master = draft.Find("master");
  v1::Role& first = master != nullptr ? *master : *draft.Find("worker");
  const int port = draft.ports[first.name()];
  int nodes = 0;
  for (const v1::Role& role : draft.spec.roles()) nodes += role.replicas();
  for (v1::Role& role : *draft.spec.mutable_roles()) {
    for (v1::Container* container : WorkContainersOf(role)) {
      SetVariable(*container, "PADDLE_JOB_ID", draft.name);
      SetVariable(*container, "PADDLE_NNODES", nodes);
      SetVariable(*container, "PADDLE_MASTER", absl::StrCat(draft.Host(first, 0), ":", port));
      if (master != nullptr)
        SetVariable(*container, &role == master ? "PADDLE_SERVER_NUM" : "PADDLE_TRAINER_NUM", 1);
    }
  }
  GiveFirstTaskItsAddress(first, port);
}

}  // namespace

Plugin PaddlePlugin() { return {.name = "paddle", .enforce_ml_policy = SetPaddleVariables}; }

}  // namespace drover::plugins
