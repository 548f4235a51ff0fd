#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/output/globals.h"
#include "cli/output/json_output.h"
#include "cli/output/table.h"
#include "common/base/status.h"

namespace drover::cli {

using Row = std::vector<std::string>;

// Prints records as a table, as CSV or as one JSON array.
class Lister {
 public:
  Lister(const Globals& globals, Row header)
      : json_(globals.json()), csv_(globals.csv()), header_(std::move(header)) {}

  // Columns are named by their headings, in any case. An empty `column` keeps the order, or only
  // reverses it. Call these two before Add.
  absl::Status SortBy(const std::string& column, bool reverse);
  // Keeps the records that meet a condition such as "lr<0.01".
  absl::Status Where(const std::string& condition);

  template <typename Records, typename MakeRow>
  void Add(const Records& records, MakeRow row) {
    for (const auto& record : records)
      AddRecord(row(record), json_ ? ToJson(record) : nlohmann::ordered_json());
  }
  void AddRecord(Row row, const nlohmann::ordered_json& json);

  // Prints the table or closes the array, unless `listed` is an error. So a listing that failed
  // midway is not valid JSON, and cannot be mistaken for a complete one.
  Outcome Finish(const absl::Status& listed);

  // In the order in which Finish has printed them.
  std::vector<std::string> FirstCells() const;

 private:
  struct Condition {
    size_t column;
    std::string comparison;
    std::string value;
  };

  absl::StatusOr<size_t> FindColumn(const char* flag, const std::string& name) const;

  const bool json_;
  const bool csv_;
  const Row header_;
  std::optional<size_t> sort_column_;
  bool reverse_ = false;
  std::vector<Condition> conditions_;
  std::vector<std::pair<Row, nlohmann::ordered_json>> records_;
  JsonArrayPrinter array_;
};

}  // namespace drover::cli
