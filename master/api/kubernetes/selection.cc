#include "master/api/kubernetes/selection.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_join.h>

namespace drover::kubernetes_api {
namespace {

// Writes a duration as kubectl's tables do, in one or two units.
std::string AgeText(absl::Duration age) {
  const int64_t seconds = std::max<int64_t>(0, absl::ToInt64Seconds(age));
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  const auto both = [](int64_t large, const char* unit, int64_t small, const char* small_unit) {
    return absl::StrCat(large, unit, small == 0 ? "" : absl::StrCat(small, small_unit));
  };
  if (minutes < 2) return absl::StrCat(seconds, "s");
  if (hours < 3) return both(minutes, "m", minutes < 10 ? seconds % 60 : 0, "s");
  if (hours < 48) return both(hours, "h", hours < 8 ? minutes % 60 : 0, "m");
  return both(hours / 24, "d", hours / 24 < 8 ? hours % 24 : 0, "h");
}

Json ColumnsOf(const Resource& resource) {
  const auto definition = [](const std::string& name, const char* format, bool wide) {
    return Json{{"name", name},
                {"type", "string"},
                {"format", format},
                {"description", ""},
                {"priority", wide ? 1 : 0}};
  };
  Json columns = Json::array({definition("Name", "name", resource.source == Resource::kEvents)});
  for (const Column& column : resource.columns)
    columns.push_back(definition(column.name, "", column.wide));
  return columns;
}

}  // namespace

Selection::Selection(const Exchange& x)
    : resource_(x.resource),
      api_version_(x.ApiVersion()),
      name_space_(x.name_space),
      name_(x.name),
      as_table_(absl::StrContains(x.request.Header("accept"), "as=Table")),
      include_(x.Query("includeObject")) {}

absl::StatusOr<Selection> Selection::Of(const Exchange& x) {
  Selection selection(x);
  ASSIGN_OR_RETURN(selection.labels_, Selector::Parse(x.Query("labelSelector")));
  ASSIGN_OR_RETURN(selection.fields_, Selector::Parse(x.Query("fieldSelector")));
  std::vector<std::string> known = x.resource->fields;
  known.insert(known.begin(), {"metadata.name", "metadata.namespace"});
  for (const std::string& key : selection.fields_.Keys()) {
    if (!absl::c_linear_search(known, key))
      return Invalid("field label not supported: ", key, "; use ", absl::StrJoin(known, ", "));
  }
  if (selection.name_.empty()) selection.name_ = selection.Required("metadata.name");
  return selection;
}

bool Selection::Matches(const Item& item) const {
  return (name_space_.empty() || item.name_space == name_space_) &&
         (name_.empty() || item.name == name_) && labels_.Matches(item.labels) &&
         fields_.Matches(item.fields);
}

bool Selection::MayHaveMatched(const Item& item) const {
  if (!name_.empty() && item.name != name_) return false;
  // The labels of a job and of its pods never change, and neither does an event.
  if (resource_->source == Resource::kPods)
    return labels_.Matches(item.labels) && !fields_.Matches(item.fields);
  return resource_->source == Resource::kObjects && !resource_->is_job &&
         !labels_.Matches(item.labels);
}

v1::ObjectFilter Selection::Filter() const {
  v1::ObjectFilter filter;
  filter.set_workspace(name_space_);
  filter.set_name(name_.empty() ? Required("involvedObject.name") : name_);
  if (resource_->source == Resource::kObjects) {
    filter.add_kinds(resource_->word);
    return filter;
  }
  // The name of a pod or of an event begins with its job's.
  filter.set_name_continues(true);
  for (const Resource& resource : Resources()) {
    if (resource.is_job) filter.add_kinds(resource.word);
  }
  return filter;
}

std::string Selection::RowOf(const Item& item) const {
  std::string row = R"({"cells":[)" + Json(item.name).dump();
  for (const Item::Cell& cell : item.cells) {
    const absl::Time* time = std::get_if<absl::Time>(&cell);
    absl::StrAppend(
        &row, ",",
        time != nullptr ? '"' + AgeText(absl::Now() - *time) + '"' : std::get<Json>(cell).dump());
  }
  if (include_ == "None") return row + "]}";
  if (include_ == "Object")
    return absl::StrCat(row, R"(],"object":)", item.Text(*resource_, api_version_), "}");
  return absl::StrCat(
      row,
      R"(],"object":{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":)",
      item.metadata_json, "}}");
}

std::string Selection::Format(const ItemPtr& item) const {
  return as_table_ ? FormatList({item}, {{"resourceVersion", item->version}})
                   : item->Text(*resource_, api_version_);
}

std::string Selection::FormatList(const Items& items, const Json& metadata) const {
  std::string text =
      as_table_
          ? absl::StrCat(R"({"apiVersion":"meta.k8s.io/v1","kind":"Table","columnDefinitions":)",
                         ColumnsOf(*resource_).dump())
          : absl::StrCat(R"({"apiVersion":")", api_version_, R"(","kind":")", resource_->kind,
                         R"(List")");
  absl::StrAppend(&text, R"(,"metadata":)", metadata.dump(),
                  as_table_ ? R"(,"rows":[)" : R"(,"items":[)");
  for (const ItemPtr& item : items)
    absl::StrAppend(&text, &item == items.data() ? "" : ",",
                    as_table_ ? RowOf(*item) : item->Text(*resource_, api_version_));
  return text + "]}";
}

}  // namespace drover::kubernetes_api
