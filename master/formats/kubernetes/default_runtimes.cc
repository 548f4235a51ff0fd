#include "master/formats/kubernetes/default_runtimes.h"

#include "common/config/yaml.h"
#include "master/formats/kubernetes/kinds.h"

namespace drover::formats::kubernetes {
namespace {

Json RuntimeFor(const std::string& framework, const std::string& image) {
  Json node = {{"name", "node"}};
  node["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"] = "trainer";
  node["template"]["spec"]["template"]["spec"]["containers"].push_back(
      {{"name", "node"}, {"image", image}});
  Json runtime = {{"apiVersion", "trainer.kubeflow.org/v1alpha1"},
                  {"kind", "ClusterTrainingRuntime"}};
  runtime["metadata"]["name"] = framework + "-distributed";
  runtime["metadata"]["labels"]["trainer.kubeflow.org/framework"] = framework;
  runtime["spec"]["mlPolicy"] = {{"numNodes", 1}, {framework, Json::object()}};
  runtime["spec"]["template"]["spec"]["replicatedJobs"].push_back(node);
  return runtime;
}

}  // namespace

const std::vector<Json>& DefaultRuntimeManifests() {
  static const std::vector<Json> kManifests = {
      RuntimeFor("jax", "python:3.12"),
      RuntimeFor("torch", "pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime"),
      RuntimeFor("xgboost", "python:3.12")};
  return kManifests;
}

Json DefaultRuntimeSpec(const std::string& key) {
  for (const Json& manifest : DefaultRuntimeManifests()) {
    if (key != "clustertrainingruntime/" + manifest["metadata"]["name"].get<std::string>())
      continue;
    Diagnostics diagnostics;
    const std::vector<Node> nodes = ParseYaml(manifest.dump(), key, diagnostics);
    const std::vector<Item> items = ReadManifest(Cursor(nodes.at(0), diagnostics, false), {});
    return Json::parse(std::get<v1::Object>(items.at(0)).runtime_json());
  }
  return nullptr;
}

}  // namespace drover::formats::kubernetes
