#include "master/api/kubernetes/item.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/base/digest.h"
#include "common/base/time.h"

namespace drover::kubernetes_api {
namespace {

Item::Cell CellOf(const Column& column, const Json& object) {
  if (column.compute != nullptr) return column.compute(object);
  const Json::json_pointer pointer(column.pointer);
  const Json value = object.contains(pointer) ? object[pointer] : Json();
  if (column.style == Column::kCount) return Json(value.size());
  if (absl::Time time; column.style == Column::kAge && value.is_string() &&
                       absl::ParseTime(absl::RFC3339_sec, value.get<std::string>(), &time, nullptr))
    return time;
  return value;
}

}  // namespace

Item::Item(const Json& metadata)
    : name(metadata.at("name")),
      name_space(metadata.value("namespace", "")),
      uid(metadata.value("uid", "")),
      version(metadata.value("resourceVersion", "")),
      metadata_json(metadata.dump()),
      fields({{"metadata.name", name}, {"metadata.namespace", name_space}}) {
  if (!metadata.contains("labels")) return;
  for (const auto& [key, value] : metadata["labels"].items())
    labels.emplace(key, value.is_string() ? value.get<std::string>() : value.dump());
}

std::string Item::Text(const Resource& resource, const std::string& api_version) const {
  std::call_once(body_made_, [this] { body_ = make_body(); });
  return absl::StrCat(R"({"apiVersion":")", api_version, R"(","kind":")", resource.kind,
                      R"(","metadata":)", metadata_json, body_ == "{}" ? "" : ",",
                      absl::string_view(body_).substr(1));
}

std::shared_ptr<Item> MakeItem(const Resource& resource, Json object) {
  auto item = std::make_shared<Item>(object.at("metadata"));
  for (const Column& column : resource.columns) item->cells.push_back(CellOf(column, object));
  for (const std::string& field : resource.fields)
    item->fields[field] =
        object.value(Json::json_pointer("/" + absl::StrReplaceAll(field, {{".", "/"}})), "");
  object["metadata"].erase("resourceVersion");
  const std::string metadata = object["metadata"].dump();
  for (const char* key : {"apiVersion", "kind", "metadata"}) object.erase(key);
  const std::string body = object.dump();
  item->fingerprint = absl::HashOf(metadata, body);
  item->make_body = [body] { return body; };
  return item;
}

std::string UidOf(const std::string& text) {
  std::string uid = Sha256(text).substr(0, 32);
  for (const size_t position : {8, 13, 18, 23}) uid.insert(position, "-");
  return uid;
}

std::string TimeText(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", FromProto(time), absl::UTCTimeZone());
}

}  // namespace drover::kubernetes_api
