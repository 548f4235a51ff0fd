// Shows a named object as its manifest, with the metadata and the status that a server adds.

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/api/kubernetes/item.h"

namespace drover::kubernetes_api {
namespace {

ObjectKey KeyOf(const v1::Object& object) { return ObjectKey::Parse(object.key()).value(); }

Json ReferenceToKey(const std::string& text) {
  const ObjectKey key = ObjectKey::Parse(text).value();
  const Resource& resource = ResourceOfWord(key.kind);
  return {{"apiVersion", resource.ApiVersion(resource.versions[0])},
          {"kind", resource.kind},
          {"name", key.name},
          {"namespace", key.workspace}};
}

Json CronStatus(const v1::Object& cron) {
  Json status = Json::object();
  if (cron.cron_status().has_last_time())
    status["lastScheduleTime"] = TimeText(cron.cron_status().last_time());
  for (const v1::Firing& firing : cron.cron_status().firings()) {
    const Json job = ReferenceToKey(firing.key());
    if (firing.outcome() == v1::PHASE_UNSPECIFIED) {
      status["active"].push_back(job);
    } else if (KeyOf(cron).kind == "cron") {
      status["history"].push_back(
          {{"object",
            {{"apiGroup", job["apiVersion"]}, {"kind", job["kind"]}, {"name", job["name"]}}},
           {"status", firing.outcome() == v1::PHASE_COMPLETED ? "Succeeded" : "Failed"}});
    }
  }
  return status;
}

// YAML's numbers and booleans are taken as text where Kubernetes has only text.
void TurnIntoText(Json& metadata, const char* section) {
  if (!metadata.contains(section)) return;
  for (Json& value : metadata[section]) {
    if (!value.is_string()) value = value.is_null() ? "" : value.dump();
  }
}

// Adds the defaults without which typed clients refuse the object.
void AddDefaults(const ObjectKey& key, const Resource& resource, Json& object) {
  const auto add = [&](const char* pointer, const Json& value) {
    if (Json& field = object[Json::json_pointer(pointer)]; field.is_null()) field = value;
  };
  if (resource.group == "kubeflow.org") add("/spec/runPolicy", Json::object());
  if (key.kind == "secret") add("/type", "Opaque");
  if (key.kind == "vcjob") add("/spec/queue", "default");
  if (resource.kind.starts_with("Cron")) add("/spec/concurrencyPolicy", "Allow");
  if (key.kind == "priorityclass") add("/globalDefault", false);
  if (key.kind == "batchjob") {
    if (!object["spec"].contains("parallelism")) add("/spec/completions", 1);
    add("/spec/parallelism", 1);
    add("/spec/selector", {{"matchLabels", {{"batch.kubernetes.io/job-name", key.name}}}});
  }
}

}  // namespace

Json StoredManifest(const v1::ObjectDetails& details) {
  const v1::Object& object = details.object();
  const ObjectKey key = KeyOf(object);
  // Release 0.1.0 stored no manifests.
  Json manifest = details.document_json().empty() ? ReferenceToKey(object.key())
                                                  : Json::parse(details.document_json());
  if (details.document_json().empty()) {
    for (const char* field : {"name", "namespace"}) manifest.erase(field);
    if (object.has_runtime_json()) manifest["spec"] = Json::parse(object.runtime_json());
    if (object.has_priority_class()) {
      manifest["value"] = object.priority_class().value();
      manifest["globalDefault"] = object.priority_class().global_default();
    }
  }
  manifest["metadata"]["name"] = key.name;
  if (key.kind != "configmap") return manifest;
  for (const auto& [name, value] : object.entries().values()) {
    const bool is_text = IsText(value.data());
    manifest[is_text ? "data" : "binaryData"][name] =
        is_text ? value.data() : absl::Base64Escape(value.data());
  }
  return manifest;
}

Json ServerMetadata(const Subject& subject) {
  const v1::Object& object = subject.details.object();
  const ObjectKey key = KeyOf(object);
  Json metadata = {{"name", key.name},
                   {"uid", ReferenceTo(subject)["uid"]},
                   {"resourceVersion", absl::StrCat(subject.version.version())},
                   {"creationTimestamp", TimeText(object.create_time())}};
  if (!key.is_global()) metadata["namespace"] = key.workspace;
  return metadata;
}

Json ReferenceTo(const Subject& subject) {
  const v1::Object& object = subject.details.object();
  Json reference = ReferenceToKey(object.key());
  reference["uid"] = UidOf(absl::StrCat(object.key(), " ", object.job().job_id(), " ",
                                        object.create_time().SerializeAsString()));
  return reference;
}

ItemPtr ObjectItem(const Subject& subject) {
  const v1::Object& stored = subject.details.object();
  const ObjectKey key = KeyOf(stored);
  const Resource& resource = ResourceOfWord(key.kind);
  Json object = StoredManifest(subject.details);
  Json& metadata = object["metadata"];
  // The manifest's own values for these have no effect, and may be of any type.
  for (const char* field :
       {"namespace", "finalizers", "generation", "managedFields", "ownerReferences", "selfLink"})
    metadata.erase(field);
  metadata.update(ServerMetadata(subject));
  for (const char* section : {"labels", "annotations"}) TurnIntoText(metadata, section);
  AddDefaults(key, resource, object);
  if (stored.has_job()) {
    object["status"] = Json::parse(subject.details.job().status_json());
    metadata["annotations"]["drover/job"] = absl::StrCat("job/", stored.job().job_id());
  }
  if (stored.has_cron()) {
    object["spec"]["suspend"] = stored.cron().suspended();
    object["status"] = CronStatus(stored);
  }
  if (key.kind == "secret") {
    std::set<std::string> names;
    for (const auto& [name, value] : stored.entries().values()) names.insert(name);
    metadata["annotations"][kHiddenKeys] = absl::StrJoin(names, " ");
  }
  if (stored.has_claim()) object["status"] = {{"phase", "Bound"}};
  const std::shared_ptr<Item> item = MakeItem(resource, std::move(object));
  item->key = stored.key();
  if (stored.has_entries())
    item->cells[std::ranges::find(resource.columns, "Data", &Column::name) -
                resource.columns.begin()] = Json(stored.entries().values().size());
  return item;
}

}  // namespace drover::kubernetes_api
