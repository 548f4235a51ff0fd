#include "master/formats/kubernetes/overrides.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <utility>

#include "common/base/status.h"
#include "master/formats/kubernetes/schemas.h"

namespace drover::formats::kubernetes {
namespace {

void CheckOverrides(Json& pod, const Cursor& cursor) {
  // Normalizes one key through its schema, or erases it if it is null. Returns whether it is set.
  const auto read = [](Json& parent, const Cursor& at, const char* key, const Schema& schema) {
    if (at[key].present()) parent[key] = schema.Read(at[key]);
    if (!at[key].present() && parent.is_object()) parent.erase(key);
    return parent.contains(key) && !parent[key].is_null();
  };
  const Schema map = Schema::MapOf(Schema::Any());
  if (read(pod, cursor, "metadata", map)) {
    for (const char* key : {"labels", "annotations"})
      read(pod["metadata"], cursor["metadata"], key, StringMap());
  }
  if (!read(pod, cursor, "spec", map)) return;
  Json& spec = pod["spec"];
  const Cursor at = cursor["spec"];
  read(spec, at, "nodeSelector", StringMap());
  read(spec, at, "nodeName", Schema::String());
  read(spec, at, "tolerations", Tolerations(BoundedInteger()));
  for (const char* key : {"containers", "initContainers", "volumes"})
    read(spec, at, key, Schema::ListOf(map));
  if (read(spec, at, "affinity", map))
    read(spec["affinity"], at["affinity"], "nodeAffinity", NodeAffinity());
}

Json KeyOf(const Json& item) {
  return item.is_object() ? item.value("mountPath", item.value("name", Json())) : Json();
}

}  // namespace

Schema PodOverrides() { return Schema::MapOf(Schema::Any()).Check(CheckOverrides); }

absl::StatusOr<Json> ReadOverrides(const std::string& text) {
  Json overrides = Json::object();
  // Every submission calls this, and few have overrides, so the parser is skipped.
  if (text.empty()) return overrides;
  Diagnostics diagnostics;
  for (const Node& root : ParseYaml(text, "pod_spec", diagnostics))
    overrides = PodOverrides().Read(Cursor(root, diagnostics, /*lenient=*/false));
  RETURN_IF_ERROR(diagnostics.status());
  return overrides;
}

Json MergeOverrides(Json base, const Json& top) {
  if (base.is_object() && top.is_object()) {
    for (const auto& entry : top.items())
      base[entry.key()] = MergeOverrides(std::move(base[entry.key()]), entry.value());
  } else if (base.is_array() && top.is_array() && (top.empty() || top[0].is_object())) {
    for (const Json& item : top) {
      const auto same = std::find_if(
          base.begin(), base.end(),
          [key = KeyOf(item)](const Json& other) { return !key.is_null() && KeyOf(other) == key; });
      same == base.end() ? base.push_back(item) : void(*same = MergeOverrides(*same, item));
    }
  } else if (!top.is_null()) {
    return top;
  }
  return base;
}

bool OnlySelectsNodesOrLabels(const Json& overrides) {
  Json metadata = At(overrides, "metadata");
  Json spec = At(overrides, "spec");
  if (metadata.is_object()) metadata.erase("labels");
  for (const char* key : {"nodeSelector", "nodeName", "affinity", "tolerations"}) {
    if (spec.is_object()) spec.erase(key);
  }
  return metadata.empty() && spec.empty();
}

}  // namespace drover::formats::kubernetes
