// Ray: the commands of its head and its workers.

#include <absl/strings/str_cat.h>

#include <string>
#include <vector>

#include "common/base/text.h"
#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

void ValidateRay(Draft& draft, const Json& options) {
  if (draft.Find(options["head"]) == nullptr)
    draft.at["plugins"]["ray"].Error(
        "there is no task " + Quote(options["head"].get<std::string>()) + "; name it with --head");
}

void SetRayCommands(Draft& draft, const Json& options) {
  const auto set = [&](const char* role_flag, const char* container_flag,
                       const std::string& script) {
    v1::Role* role = draft.Find(options[role_flag]);
    for (v1::Container* container :
         role != nullptr ? ContainersOf(*role) : std::vector<v1::Container*>()) {
      if (container->name() != options[container_flag].get<std::string>()) continue;
      container->clear_command();
      for (const std::string& word : {std::string("sh"), std::string("-c"), script})
        container->add_command(word);
    }
  };
  set("head", "headContainer",
      absl::StrCat("ray start --head --block --dashboard-host=0.0.0.0 --port=",
                   options["port"].dump(), " --dashboard-port=", options["dashboardPort"].dump(),
                   " --ray-client-server-port=", options["clientPort"].dump()));
  set("worker", "workerContainer",
      absl::StrCat("ray start --block --address=", draft.Host(*draft.Find(options["head"]), 0), ":",
                   options["port"].dump()));
}

void NameHeadService(Draft& draft, const Json& options) {
  draft.Find(options["head"])->mutable_pod()->add_aliases(draft.name + "-head-svc");
}

}  // namespace

Plugin RayPlugin() {
  return {.name = "ray",
          .volcano_flags = {{"head", "head"},
                            {"headContainer", "head"},
                            {"worker", "worker"},
                            {"workerContainer", "worker"},
                            {"port", 6379},
                            {"dashboardPort", 8265},
                            {"clientPort", 10001}},
          .volcano_needs = {"svc"},
          .validate = ValidateRay,
          .enforce_ml_policy = SetRayCommands,
          .identify_network = NameHeadService};
}

}  // namespace drover::plugins
