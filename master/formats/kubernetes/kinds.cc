#include "master/formats/kubernetes/kinds.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/model/manifest_key.h"
#include "common/model/object_key.h"
#include "master/formats/kubernetes/annotations.h"
#include "master/formats/kubernetes/schemas.h"
#include "master/formats/specs/job_spec.h"
#include "master/plugins/plugin.h"

namespace drover::formats::kubernetes {
namespace {

const std::vector<Kind>& Kinds() {
  static const std::vector<Kind> kKinds = [] {
    std::vector<Kind> kinds = TrainingOperatorKinds();
    const Kind volcano_job = VolcanoJobKind();
    const Kind batch_job = BatchJobKind();
    kinds.insert(kinds.end(),
                 {volcano_job, batch_job, JobSetKind(), PodKind(), TrainJobKind(),
                  RuntimeKind("TrainingRuntime"), RuntimeKind("ClusterTrainingRuntime"), CronKind(),
                  CronJobKind(volcano_job), CronJobKind(batch_job), QueueKind(), ConfigMapKind(),
                  SecretKind(), ClaimKind(), PriorityClassKind(), NamespaceKind()});
    return kinds;
  }();
  return kKinds;
}

bool IsKind(const Kind& kind, const std::string& api_version, const std::string& name) {
  return kind.name == name && std::ranges::count(kind.api_versions, api_version) > 0;
}

// Returns the document's kind. If that is not supported, reports an error and returns null.
const Kind* FindKind(const Cursor& document, bool only_jobs) {
  const std::string& kind_name = document["kind"].node().text;
  std::vector<std::string> names;
  std::vector<std::string> versions;
  for (const Kind& kind : Kinds()) {
    if (only_jobs && kind.draft == nullptr) continue;
    if (IsKind(kind, document["apiVersion"].node().text, kind_name)) return &kind;
    if (std::ranges::count(names, kind.name) == 0) names.push_back(kind.name);
    if (kind.name == kind_name)
      versions.insert(versions.end(), kind.api_versions.begin(), kind.api_versions.end());
  }
  if (!versions.empty()) {
    document["apiVersion"].Error("for a " + kind_name + " it must be " +
                                 absl::StrJoin(versions, " or "));
    return nullptr;
  }
  const std::string suggestion = Suggestion(kind_name, names);
  document["kind"].Error(
      Quote(kind_name) + " is not supported" +
      (suggestion.empty() ? "; the kinds are " + absl::StrJoin(names, ", ") : suggestion));
  return nullptr;
}

Json ReadKind(const Kind& kind, const Cursor& document) {
  return Schema::Object(kind.fields)
      .With({{"apiVersion", Schema::String()},
             {"kind", Schema::String()},
             {"metadata", Metadata()},
             {"status", Ignored("it is the cluster's to report")}})
      .Read(document);
}

// Returns the document as its author wrote it, without defaults or a status. Diagnostics are
// dropped, since the kind's schema has already reported them.
Json AsApplied(const Cursor& document) {
  Diagnostics unused;
  Json applied = Schema::Any().Read(Cursor(document.node(), unused, false));
  applied.erase("status");
  return applied;
}

// Aliases can make a document far larger than its file, in keys that the job has no use for.
std::string TextToStore(const Cursor& document, const Json& applied) {
  std::string text = applied.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (text.size() <= limits::kFileBytes) return text;
  document.Warn("it is applied, but no copy is stored, since it is larger than " +
                FormatBytes(limits::kFileBytes) + " as JSON");
  return "";
}

// Stores the applied document in the object. The values of a config map or a secret are left out:
// they are in the object's entries, where a secret's are sealed.
void AttachManifest(const Cursor& document, v1::Object& object) {
  Json applied = AsApplied(document);
  if (object.has_entries()) {
    for (const char* key : {"data", "stringData", "binaryData"}) applied.erase(key);
    // Tools keep a copy of the whole document in an annotation.
    if (object.key().starts_with("secret/")) applied["metadata"].erase("annotations");
  }
  object.set_manifest_json(TextToStore(document, applied));
}

std::optional<v1::JobSpec> TranslateJob(const Kind& kind, const Manifest& manifest,
                                        const std::string& name) {
  const size_t errors = manifest.at.error_count();
  plugins::Draft draft = {.at = manifest.at["spec"], .name = name};
  v1::JobSpec& spec = draft.spec;
  spec.set_name(manifest.name);
  spec.set_workspace(manifest.workspace);
  ReadAnnotations(manifest, spec);
  Json identity = manifest.json;
  if (!kind.draft(manifest, draft, identity) || manifest.at.error_count() > errors)
    return std::nullopt;
  plugins::RunPlugins(draft);
  if (manifest.at.error_count() > errors) return std::nullopt;

  v1::Origin& origin = *spec.mutable_origin();
  origin.set_api_version(manifest.json["apiVersion"].get<std::string>());
  origin.set_kind(kind.name);
  origin.set_manifest_json(TextToStore(manifest.at, AsApplied(manifest.at)));
  origin.set_revision(Sha256(manifest.json.dump()));
  origin.set_identity(Sha256(identity.dump()));
  if (const absl::Status valid = NormalizeJobSpec(spec); !valid.ok()) {
    draft.at.Error(valid.message());
    return std::nullopt;
  }
  return spec;
}

}  // namespace

v1::Object Manifest::NewObject() const {
  v1::Object object;
  object.set_key(ManifestKey(json["apiVersion"].get<std::string>(), json["kind"].get<std::string>(),
                             workspace, name));
  return object;
}

std::vector<Item> ReadManifest(const Cursor& document, const Context& context) {
  const size_t errors = document.error_count();
  const Kind* kind = FindKind(document, /*only_jobs=*/false);
  if (kind == nullptr) return {};
  Manifest manifest = {.json = ReadKind(*kind, document), .at = document, .context = context};
  if (document.error_count() > errors) return {};
  Json& metadata = manifest.json["metadata"];
  // It repeats the rest of the manifest, and so must not count as a change of its own.
  if (metadata.contains("annotations") &&
      metadata["annotations"].erase(kLastAppliedAnnotation) > 0 && metadata["annotations"].empty())
    metadata.erase("annotations");
  manifest.workspace = metadata.value(
      "namespace", context.workspace.empty() ? kDefaultWorkspace : context.workspace);
  manifest.name =
      metadata.value("name", metadata.contains("generateName")
                                 ? metadata["generateName"].get<std::string>() + RandomHex(3)
                                 : "");
  if (!IsDnsLabel(manifest.workspace))
    document["metadata"]["namespace"].Error("is required, since " + Quote(manifest.workspace) +
                                            " will not do for one");
  if (!IsDnsName(manifest.name))
    document["metadata"]["name"].Error("is required, or a generateName that a name can begin with");
  if (document.error_count() > errors) return {};
  if (kind->draft == nullptr) {
    std::vector<Item> items = kind->translate(manifest);
    for (Item& item : items) {
      if (auto* object = std::get_if<v1::Object>(&item)) AttachManifest(document, *object);
    }
    return items;
  }
  std::optional<v1::JobSpec> spec = TranslateJob(*kind, manifest, manifest.name);
  return spec ? std::vector<Item>{*std::move(spec)} : std::vector<Item>();
}

Schema WorkloadSchema() {
  return Schema::Custom([](const Cursor& cursor) {
    const Kind* kind = FindKind(cursor, /*only_jobs=*/true);
    return kind != nullptr ? ReadKind(*kind, cursor) : Json();
  });
}

std::optional<v1::JobSpec> TranslateWorkload(const Manifest& workload) {
  const auto kind = std::ranges::find_if(Kinds(), [&](const Kind& candidate) {
    return IsKind(candidate, workload.json["apiVersion"], workload.json["kind"]);
  });
  return TranslateJob(*kind, workload, plugins::kJobName);
}

}  // namespace drover::formats::kubernetes
