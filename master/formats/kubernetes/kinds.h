#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "common/config/schema.h"
#include "drover/v1/api.pb.h"
#include "master/plugins/draft.h"

// Kubernetes manifests. Each kind is a schema and a translation, and one line in kinds.cc.
namespace drover::formats::kubernetes {

using Item = std::variant<v1::JobSpec, v1::Object, v1::SetQueueRequest>;

struct Context {
  // For manifests that name no namespace.
  std::string workspace;
  // Returns a training runtime's `spec` by its key, or JSON null if there is no such runtime.
  // Without a cluster it returns nullopt, and a TrainJob is then only checked against its schema.
  std::function<std::optional<Json>(const std::string& key)> find_runtime;
};

// A manifest that its kind's schema has read without error.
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
  // The kind's top-level keys other than `apiVersion`, `kind` and `metadata`.
  std::vector<Schema::Field> fields;
  // Set for a kind of job, whose draft it fills in. `identity` is a copy of the manifest, from
  // which it erases the keys that may change while the job is live. Returns false if the job cannot
  // be translated without a cluster.
  bool (*draft)(const Manifest& manifest, plugins::Draft& draft, Json& identity) = nullptr;
  // Set for every other kind.
  std::vector<Item> (*translate)(const Manifest& manifest) = nullptr;
};

// Translates one manifest. Returns no items if it has an error.
std::vector<Item> ReadManifest(const Cursor& document, const Context& context);

// For crons: the schema of a job of any kind, and its translation with kJobName for its name.
Schema WorkloadSchema();
std::optional<v1::JobSpec> TranslateWorkload(const Manifest& workload);

std::vector<Kind> TrainingOperatorKinds();
Kind VolcanoJobKind();
Kind BatchJobKind();
Kind JobSetKind();
Kind PodKind();
Kind TrainJobKind();
Kind RuntimeKind(const std::string& name);
Kind CronKind();
Kind CronJobKind(const Kind& job);
Kind QueueKind();
Kind ConfigMapKind();
Kind SecretKind();
Kind ClaimKind();
Kind PriorityClassKind();
Kind NamespaceKind();

}  // namespace drover::formats::kubernetes
