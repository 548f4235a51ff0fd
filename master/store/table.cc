#include "master/store/table.h"

#include <absl/strings/str_join.h>

namespace drover::store {

std::string TableSchema::Clauses(size_t first_param) const {
  std::vector<std::string> names;
  std::vector<std::string> arrays;
  std::vector<std::string> values;
  for (const Column& column : columns) {
    names.push_back(column.name);
    arrays.push_back(absl::StrCat("$", first_param++, "::", column.type, "[]"));
    values.push_back(column.name + column.cast);
  }
  const auto list = [](const auto& items) { return absl::StrJoin(items, ", "); };
  const std::string input_name = "given_" + name;

  std::string sql = absl::StrCat(",\n", input_name, " AS (SELECT given.* FROM fence, unnest(",
                                 list(arrays), ") given (", list(names), "))");
  for (const auto& [column, expression] : computed) {
    names.push_back(column);
    values.push_back(expression);
  }
  absl::StrAppend(&sql, ",\nput_", name, " AS (INSERT INTO ", name, " AS stored (", list(names),
                  ") SELECT ", list(values), " FROM ", input_name);
  if (!delete_if_empty.empty()) absl::StrAppend(&sql, " WHERE ", delete_if_empty, " <> ''");
  if (!order_by.empty()) absl::StrAppend(&sql, " ORDER BY ", order_by);
  if (!key.empty()) {
    absl::StrAppend(&sql, " ON CONFLICT (", list(key), ") DO ",
                    updates.empty() ? "NOTHING" : "UPDATE SET ", list(updates));
  }
  sql += ")";
  if (!delete_if_empty.empty()) {
    absl::StrAppend(&sql, ",\ndrop_", name, " AS (DELETE FROM ", name, " WHERE ", key.at(0),
                    " = ANY (ARRAY (SELECT ", key.at(0), " FROM ", input_name, " WHERE ",
                    delete_if_empty, " = '' AND ", delete_condition, ")))");
  }
  return sql;
}

}  // namespace drover::store
