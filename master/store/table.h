#pragma once

#include <absl/strings/str_cat.h>

#include <functional>

#include "master/core/types.h"
#include "master/store/database.h"

namespace drover::store {

// In SQL, the number of the commit that is being written.
inline constexpr char kCommitNumber[] = "$2::bigint";

// The SQL with which a commit writes one table. It is derived from the table's columns.
struct TableSchema {
  struct Column {
    std::string name;
    // The type that its values are sent as, and a cast to the column's own if that needs one.
    const char* type;
    const char* cast = "";
  };

  // Returns the common table expressions that write this table. They follow `fence`, and write
  // nothing if that is empty. They take one array parameter for each column, from `$first_param`
  // on.
  std::string Clauses(size_t first_param) const;

  std::string name;
  std::vector<Column> columns;
  std::vector<std::string> key;
  // Columns that the statement fills itself, each with its SQL expression.
  std::vector<std::pair<std::string, std::string>> computed;
  // The assignments for when a row with the same key exists. In them, `stored` is the existing row
  // and `excluded` is the new one.
  std::vector<std::string> updates;
  std::string order_by;
  // A row in which this column is empty is deleted instead, provided that the condition holds.
  std::string delete_if_empty;
  std::string delete_condition = "true";
  // Whether most commits write it.
  bool is_frequent = false;
};

// Declares a table's columns, each with the function that gives its value. `Collection` is the type
// of one member of core::Records. A function takes the record or, in a map, the key and the record.
template <typename Collection>
class Table {
 public:
  using Row = typename Collection::value_type;

  Table(const char* name, Collection core::Records::*rows) : rows_(rows) { schema_.name = name; }

  // Adds a column that is part of the primary key.
  template <typename Get>
  Table& Key(const char* name, Get get) {
    schema_.key.emplace_back(name);
    return Immutable(name, get);
  }

  // Adds a column that keeps the value that the row was inserted with.
  template <typename Get>
  Table& Immutable(const char* name, Get get, const char* cast = "") {
    using Value = std::decay_t<decltype(ValueOf(get, std::declval<const Row&>()))>;
    schema_.columns.push_back({name, SqlType<Value>(), cast});
    appenders_.emplace_back([get](const Row& row, ArrayParam& array) {
      if constexpr (std::is_integral_v<Value> && !std::is_same_v<Value, bool>) {
        array.Add(int64_t{ValueOf(get, row)});
      } else if constexpr (std::is_same_v<Value, std::optional<int64_t>>) {
        array.AddNullable(ValueOf(get, row));
      } else {
        array.Add(ValueOf(get, row));
      }
    });
    return *this;
  }

  template <typename Get>
  Table& Mutable(const char* name, Get get) {
    schema_.updates.push_back(absl::StrCat(name, " = excluded.", name));
    return Immutable(name, get);
  }

  // Adds a mutable column whose value is an SQL expression, which may use the other columns and
  // kCommitNumber.
  Table& Computed(const char* name, std::string expression) {
    schema_.updates.push_back(absl::StrCat(name, " = excluded.", name));
    schema_.computed.emplace_back(name, std::move(expression));
    return *this;
  }

  // These four set the fields of TableSchema.
  Table& Frequent() {
    schema_.is_frequent = true;
    return *this;
  }
  Table& AlsoUpdate(const char* assignment) {
    schema_.updates.emplace_back(assignment);
    return *this;
  }
  Table& OrderBy(const char* columns) {
    schema_.order_by = columns;
    return *this;
  }
  Table& DeleteIfEmpty(const char* column, const char* condition = "true") {
    schema_.delete_if_empty = column;
    schema_.delete_condition = condition;
    return *this;
  }

  const TableSchema& schema() const { return schema_; }

  // For each of the table's rows in `changes`, calls `next_row` and appends the row to the arrays
  // that it returns, one for each column.
  void Encode(const core::Records& changes, const std::function<ArrayParam*()>& next_row) const {
    for (const Row& row : changes.*rows_) {
      ArrayParam* array = next_row();
      for (const auto& append : appenders_) append(row, *array++);
    }
  }

 private:
  template <typename Get>
  static decltype(auto) ValueOf(const Get& get, const Row& row) {
    if constexpr (!requires { row.second; }) {
      return std::invoke(get, row);
    } else if constexpr (requires { std::invoke(get, row.first, row.second); }) {
      return std::invoke(get, row.first, row.second);
    } else {
      return std::invoke(get, row.second);
    }
  }

  template <typename Value>
  static constexpr const char* SqlType() {
    if constexpr (std::is_same_v<Value, bool>) return "boolean";
    if constexpr (std::is_convertible_v<Value, std::optional<int64_t>> &&
                  !std::is_same_v<Value, double>)
      return "bigint";
    if constexpr (std::is_same_v<Value, double>) return "float8";
    return std::is_same_v<Value, std::string> ? "text" : "bytea";
  }

  Collection core::Records::*rows_;
  TableSchema schema_;
  std::vector<std::function<void(const Row&, ArrayParam&)>> appenders_;
};

// A Table of any collection.
struct AnyTable {
  template <typename Collection>
  AnyTable(const Table<Collection>& table)
      : schema(table.schema()), encode(std::bind_front(&Table<Collection>::Encode, table)) {}

  TableSchema schema;
  std::function<void(const core::Records&, const std::function<ArrayParam*()>&)> encode;
};

// Every table that the core's commits write. They are declared in tables.cc.
const std::vector<AnyTable>& CoreTables();

}  // namespace drover::store
