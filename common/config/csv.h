#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/config/diagnostics.h"

// CSV as in RFC 4180, with a header.
namespace drover {

// Formats one line, including its line break. Text that a spreadsheet would run as a formula gets
// an apostrophe in front, which ReadCsv removes.
std::string CsvLine(const std::vector<std::string>& cells);

// One row being read. Errors name the file, the line and the column.
class CsvRow {
 public:
  using Columns = std::map<std::string, size_t, std::less<>>;

  CsvRow(const Columns& columns, const std::vector<std::string>& cells, bool decimal_comma,
         Position at, Diagnostics& diagnostics)
      : columns_(columns),
        cells_(cells),
        decimal_comma_(decimal_comma),
        at_(std::move(at)),
        diagnostics_(diagnostics) {}

  // Returns the cell's text, or "" if there is no such column.
  const std::string& Text(const std::string& column) const;
  // These parse a cell, and return nullopt if it is empty or after reporting an error. A number
  // must be from 0 to `max`.
  std::optional<double> Number(const std::string& column, double max) const;
  std::optional<int64_t> Integer(const std::string& column, int64_t max) const;
  std::optional<bool> Boolean(const std::string& column) const;

  void Error(const std::string& column, absl::string_view message) const {
    diagnostics_.Error(at_, column, message);
  }
  void Warn(const std::string& column, absl::string_view message) const {
    diagnostics_.Warn(at_, column, message);
  }

 private:
  const Columns& columns_;
  const std::vector<std::string>& cells_;
  // Spreadsheets separate with semicolons where the comma is the decimal mark.
  bool decimal_comma_;
  Position at_;
  Diagnostics& diagnostics_;
};

struct CsvLayout {
  // These columns must be present, and have a value in every row.
  std::vector<std::string> required;
  // A column that is neither required nor optional draws a warning.
  std::vector<std::string> optional;
};

// Calls `on_row` for each row. Cells are separated by commas, semicolons or tabs, and the header
// may be in any letter case. Skips a byte-order mark, a title, blank lines, lines that begin with
// #, and spaces around cells.
void ReadCsv(absl::string_view text, const std::string& file_name, const CsvLayout& layout,
             Diagnostics& diagnostics, absl::FunctionRef<void(const CsvRow&)> on_row);

}  // namespace drover
