#include "master/api/determined/run_filter.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/base/json.h"

namespace drover::determined {
namespace {

// Returns null for a hyperparameter or a metric that this item lacks.
Json ColumnValueOf(const Json& columns, const std::string& name) {
  if (columns.contains(name)) return columns[name];
  const bool is_metric = name.starts_with("training.") || name.starts_with("validation.");
  if (!name.starts_with("hp.") && !(is_metric && name.ends_with(".last")))
    ThrowUnimplemented("filtering or sorting by the column " + Quote(name));
  return nullptr;
}

bool ContainsValue(const Json& value, const Json& wanted) {
  if (value.is_array())
    return std::ranges::any_of(value,
                               [&](const Json& each) { return ContainsValue(each, wanted); });
  return value.is_string() && wanted.is_string()
             ? absl::StrContains(absl::AsciiStrToLower(value.get<std::string>()),
                                 absl::AsciiStrToLower(wanted.get<std::string>()))
             : value == wanted;
}

bool IsGroup(const Json& node) { return node.at("kind") == "group"; }

bool ConditionHolds(const Json& node, const Json& columns) {
  if (IsGroup(node)) {
    const Json children = node.value("children", Json::array());
    const auto holds = [&](const Json& child) { return ConditionHolds(child, columns); };
    return node.value("conjunction", "and") == "or" && !children.empty()
               ? std::ranges::any_of(children, holds)
               : std::ranges::all_of(children, holds);
  }
  std::string name = node.at("columnName");
  if (node.value("location", "").ends_with("HYPERPARAMETERS") && !name.starts_with("hp."))
    name.insert(0, "hp.");
  const Json value = ColumnValueOf(columns, name);
  const Json wanted = node.value("value", Json());
  const std::string how = node.at("operator");
  if (how == "isEmpty" || how == "notEmpty")
    return (value.empty() || value == "") == (how == "isEmpty");
  // A condition without a value is one that its user has yet to fill in.
  if (wanted.is_null()) return true;
  if (how == "contains" || how == "notContains")
    return ContainsValue(value, wanted) == (how == "contains");
  const bool comparable =
      value.type() == wanted.type() || (value.is_number() && wanted.is_number());
  if (how == "=") return value == wanted;
  if (how == "!=") return !value.is_null() && value != wanted;
  if (how == "<") return comparable && value < wanted;
  if (how == "<=") return comparable && value <= wanted;
  if (how == ">") return comparable && value > wanted;
  if (how == ">=") return comparable && value >= wanted;
  throw Failure{Invalid("filter: there is no operator ", Quote(how))};
}

}  // namespace

RunFilter::RunFilter(const std::string& text) {
  if (text.empty()) return;
  const Json filter = Must(ParseJson(text));
  root_ = filter.at("filterGroup");
  show_archived_ = filter.value("showArchived", false);
}

bool RunFilter::Matches(const Json& columns, bool archived) const {
  return (show_archived_ || !archived) && (root_.is_null() || ConditionHolds(root_, columns));
}

int64_t RunFilter::Required(const char* column) const {
  if (root_.is_null() || !IsGroup(root_) || root_.value("conjunction", "and") != "and") return 0;
  for (const Json& child : root_.value("children", Json::array())) {
    if (!IsGroup(child) && child.value("columnName", "") == column &&
        child.value("operator", "") == "=" &&
        !child.value("location", "").ends_with("HYPERPARAMETERS") &&
        child.value("value", Json()).is_number_integer())
      return child["value"];
  }
  return 0;
}

void SortByColumns(const std::string& sort, Json& items) {
  const std::vector<std::string> keys = absl::StrSplit(sort, ',', absl::SkipEmpty());
  constexpr size_t kMaxKeys = 16;
  if (keys.size() > kMaxKeys) Must(Invalid("sort: the limit is ", kMaxKeys, " columns"));
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(*key, '=');
    if (parts.second != "asc" && parts.second != "desc")
      Must(Invalid("sort: must be like startTime=desc"));
    std::stable_sort(items.begin(), items.end(), [&](const Json& a, const Json& b) {
      const Json first = ColumnValueOf(a["columns"], parts.first);
      const Json second = ColumnValueOf(b["columns"], parts.first);
      if (first.is_null() != second.is_null()) return second.is_null();
      return parts.second == "desc" ? second < first : first < second;
    });
  }
}

}  // namespace drover::determined
