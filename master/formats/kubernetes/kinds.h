#pragma once

#include <variant>

#include "drover/v1/api.pb.h"
#include "master/plugins/draft.h"

// Kubernetes manifests. Each kind is a schema and a translation, and one line in kinds.cc.
namespace drover::formats::kubernetes {

using Item = std::variant<v1::JobSpec, v1::Object, v1::SetQueueRequest>;

struct Context {
  // For manifests that name no namespace.
  std::string workspace;
  // A training runtime's `spec` by its key, or null if there is none. Without a cluster it gives
  // nothing, and a TrainJob is only checked.
  std::function<std::optional<Json>(const std::string& key)> find_runtime;
};

// One that its schema has read without error.
struct Manifest {
  Json json;
  Cursor at;
  std::string name;
  std::string workspace;
  const Context& context;

  const Json& spec() const { return json.at("spec"); }
  v1::Object NewObject() const;
};

struct Kind {
  std::string name;
  std::vector<std::string> api_versions;
  // Its keys beside `apiVersion`, `kind` and `metadata`.
  std::vector<Schema::Field> fields;
  // For a kind of job. It takes out of `identity`, a copy of the manifest, what a live job may
  // change. Returns false if the job cannot be translated without a cluster.
  bool (*draft)(const Manifest& manifest, plugins::Draft& draft, Json& identity) = nullptr;
  // For the other kinds.
  std::vector<Item> (*translate)(const Manifest& manifest) = nullptr;
};

// Nothing after an error.
std::vector<Item> ReadManifest(const Cursor& document, const Context& context);

// For crons: the schema of a job of any kind, and its translation with kJobName for its name.
Schema WorkloadSchema();
std::optional<v1::JobSpec> TranslateWorkload(const Manifest& workload);

Kind TfJobKind();
Kind PyTorchJobKind();
Kind MpiJobKind();
Kind VolcanoJobKind();
Kind TrainJobKind();
Kind RuntimeKind(const std::string& name);
Kind CronKind();
Kind VolcanoCronJobKind();
Kind QueueKind();
Kind ConfigMapKind();
Kind SecretKind();
Kind ClaimKind();
Kind PriorityClassKind();
Kind NamespaceKind();

}  // namespace drover::formats::kubernetes
