#include "cli/output/lister.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "common/base/text.h"

namespace drover::cli {

absl::Status Lister::SortBy(const std::string& column, bool reverse) {
  reverse_ = reverse;
  if (column.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(sort_column_, FindColumn("--sort", column));
  return absl::OkStatus();
}

absl::Status Lister::Where(const std::string& condition) {
  std::string name;
  Condition parsed;
  if (!RE2::FullMatch(condition, R"(\s*(.+?)\s*(<=|>=|!=|==|<|>|=)\s*(.*?)\s*)", &name,
                      &parsed.comparison, &parsed.value))
    return Invalid("--where: ", Quote(condition), " is not like lr<0.01 or optimizer=adam");
  ASSIGN_OR_RETURN(parsed.column, FindColumn("--where", name));
  conditions_.push_back(std::move(parsed));
  return absl::OkStatus();
}

void Lister::AddRecord(Row row, const nlohmann::ordered_json& json) {
  for (const auto& [column, comparison, value] : conditions_) {
    const std::partial_ordering order = CompareCells(row[column], value);
    const bool has_relation = absl::StrContains(comparison, order < 0   ? '<'
                                                            : order > 0 ? '>'
                                                                        : '=');
    const bool comparable = !row[column].empty() && row[column] != "nan";
    if (comparison == "!=" ? order == 0 : !has_relation || !comparable) return;
  }
  if (json_ && !sort_column_ && !reverse_) return array_.Add(json);
  records_.emplace_back(std::move(row), json);
}

Outcome Lister::Finish(const absl::Status& listed) {
  static const std::map<std::string, size_t> kWidths = {
      {"NAME", 40}, {"REASON", 80}, {"HYPERPARAMETERS", 100}, {"CONTENT", 80}, {"REQUEST", 80}};
  RETURN_IF_ERROR(listed);
  if (sort_column_) {
    // A missing value is last in either direction.
    std::ranges::stable_sort(records_, [&](const auto& a, const auto& b) {
      const std::string& first = a.first[*sort_column_];
      const std::string& second = b.first[*sort_column_];
      const auto is_missing = [](const std::string& cell) { return cell.empty() || cell == "nan"; };
      if (is_missing(first) || is_missing(second)) return !is_missing(first);
      return (reverse_ ? CompareCells(second, first) : CompareCells(first, second)) < 0;
    });
  } else if (reverse_) {
    std::ranges::reverse(records_);
  }
  if (json_) {
    for (const auto& record : records_) array_.Add(record.second);
    array_.Finish();
    return 0;
  }
  Table table;
  table.Add(header_);
  for (const auto& record : records_) {
    Row row = record.first;
    // The first column identifies the record, and is never cut.
    for (size_t column = 1; column < row.size() && !csv_; ++column) {
      if (const auto width = kWidths.find(header_[column]); width != kWidths.end())
        row[column] = Abridged(row[column], width->second);
    }
    table.Add(std::move(row));
  }
  table.Print(std::cout, csv_);
  return 0;
}

std::vector<std::string> Lister::FirstCells() const {
  std::vector<std::string> cells(records_.size());
  std::ranges::transform(records_, cells.begin(),
                         [](const auto& record) { return record.first.front(); });
  return cells;
}

absl::StatusOr<size_t> Lister::FindColumn(const char* flag, const std::string& name) const {
  auto found = std::ranges::find(header_, name);
  if (found == header_.end())
    found = std::ranges::find_if(
        header_, [&](const std::string& heading) { return absl::EqualsIgnoreCase(heading, name); });
  if (found != header_.end()) return found - header_.begin();
  return Invalid(flag, ": there is no column ", Quote(name), "; the columns are ",
                 Printable(absl::StrJoin(header_, ", ")));
}

}  // namespace drover::cli
