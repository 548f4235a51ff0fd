// TrainingRuntime and ClusterTrainingRuntime. They are stored as they were read, for trainjob.cc.

#include <string>
#include <utility>
#include <vector>

#include "master/formats/kubernetes/job_set.h"
#include "master/formats/kubernetes/kinds.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/plugins/plugin.h"

namespace drover::formats::kubernetes {
namespace {

Schema MlPolicy() {
  std::vector<Schema::Field> fields = {
      {"numNodes", Replicas().Min(1)},
      {"flux", Schema::Any().Check([](Json& /*value*/, const Cursor& cursor) {
         cursor.Error("is not supported");
       })}};
  for (const plugins::Plugin& plugin : plugins::Registry()) {
    if (plugin.ml_policy) fields.push_back({plugin.name, *plugin.ml_policy});
  }
  return Schema::Object(std::move(fields)).Check([](Json& policy, const Cursor& cursor) {
    if (policy.size() - policy.count("numNodes") > 1)
      cursor.Error("must name one framework at most");
  });
}

}  // namespace

Kind RuntimeKind(const std::string& name) {
  // These policies only ask for gang scheduling, which every job gets anyway.
  const Schema gang = Schema::Object(
      {{"coscheduling", Schema::Object({{"scheduleTimeoutSeconds",
                                         Ignored("a gang holds nothing while it waits", 60)}})},
       {"volcano",
        Schema::Object({{"networkTopology", Ignored("a gang keeps to one rack if it can")}})}});
  const Schema spec = Schema::Object(
      {{"mlPolicy", MlPolicy()},
       {"podGroupPolicy", gang},
       {"template", Schema::Object({{"metadata", Metadata()},
                                    {"spec", JobSetSpec(/*in_runtime=*/true).Required()}})
                        .Required()}});
  return {.name = name,
          .api_versions = {"trainer.kubeflow.org/v1alpha1"},
          .fields = {{"spec", spec.Required()}},
          .translate = [](const Manifest& manifest) -> std::vector<Item> {
            v1::Object object = manifest.NewObject();
            object.set_runtime_json(manifest.spec().dump());
            return {std::move(object)};
          }};
}

}  // namespace drover::formats::kubernetes
