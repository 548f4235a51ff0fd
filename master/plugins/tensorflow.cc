// TensorFlow: TF_CONFIG.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <string>

#include "common/model/pod.h"
#include "master/plugins/plugin.h"

namespace drover::plugins {
namespace {

constexpr int kTensorflowPort = 2222;

// Returns the role's task type in TF_CONFIG. Empty if the role is not part of TensorFlow's cluster.
std::string TaskTypeOf(Draft& draft, const Json& options, const v1::Role& role) {
  if (draft.dialect == Dialect::kTrainer) return &role == draft.Trainer() ? "worker" : "";
  if (draft.dialect != Dialect::kVolcano) return role.name();
  for (const char* type : {"chief", "worker", "ps", "evaluator"}) {
    if (options[type] == role.name()) return type;
  }
  return "";
}

void SetTfConfig(Draft& draft, const Json& options) {
  const bool tfjob = draft.dialect == Dialect::kKubeflow || draft.dialect == Dialect::kTfV1beta2;
  const auto endpoint = [&](const v1::Role& role, const std::string& host) {
    return tfjob
               ? absl::StrCat(host, ".", draft.spec.workspace(), ".svc:", draft.ports[role.name()])
               : absl::StrCat(host, ":", options.value("port", kTensorflowPort));
  };
  Json cluster = Json::object();
  int tasks = 0;
  for (const v1::Role& role : draft.spec.roles()) {
    tasks += role.replicas();
    const std::string type = TaskTypeOf(draft, options, role);
    if (type.empty() || (type == "evaluator" && draft.dialect == Dialect::kTfV1beta2)) continue;
    for (int replica = 0; replica < role.replicas(); ++replica)
      cluster[type].push_back(endpoint(role, draft.Host(role, replica)));
  }
  if (tasks <= 1 && draft.dialect != Dialect::kTfV1beta2) return;

  for (v1::Role& role : *draft.spec.mutable_roles()) {
    const std::string type = TaskTypeOf(draft, options, role);
    if (type.empty() && draft.dialect == Dialect::kTrainer) continue;
    Json config = {{"cluster", cluster},
                   {"task", {{"type", type.empty() ? role.name() : type}, {"index", kReplica}}}};
    // With dynamic workers, a worker's cluster has only itself and the parameter servers, and a
    // parameter server's has only itself.
    if (options.value("dynamic", false)) {
      const std::string own = endpoint(role, role.pod().hostname());
      config["cluster"] = {{"worker", Json::object()},
                           {"ps", type == "ps" ? Json::array({own}) : Json::array()}};
      if (type == "worker")
        config["cluster"] = {{"worker", {{kReplica, own}}},
                             {"ps", cluster.value("ps", Json::array())}};
    } else if (tfjob) {
      config["environment"] = "cloud";
    }
    const std::string text = absl::StrReplaceAll(
        config.dump(),
        {{absl::StrCat("\"index\":\"", kReplica, "\""), absl::StrCat("\"index\":", kReplica)}});
    for (v1::Container* container : ContainersOf(role)) {
      if (container->duty() == v1::DUTY_WORK) SetVariable(*container, "TF_CONFIG", text);
      if (draft.dialect != Dialect::kVolcano) break;
    }
  }
}

}  // namespace

Plugin TensorflowPlugin() {
  return {.name = "tensorflow",
          .ml_policy = Schema::Object({}),
          .volcano_flags = {{"ps", "ps"},
                            {"worker", "worker"},
                            {"chief", "chief"},
                            {"evaluator", "evaluator"},
                            {"port", kTensorflowPort}},
          .volcano_needs = {"svc"},
          .enforce_ml_policy = SetTfConfig};
}

}  // namespace drover::plugins
