#include "common/config/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace drover {
namespace {

bool LooksLikeFormula(absl::string_view cell) {
  static const RE2 kNegativeNumber(R"(-\d+(\.\d+)?([eE][-+]?\d+)?)");
  if (RE2::FullMatch({cell.data(), cell.size()}, kNegativeNumber)) return false;
  const size_t first = cell.find_first_not_of('\'');
  return first != absl::string_view::npos &&
         absl::string_view("=+-@\t\r").find(cell[first]) != absl::string_view::npos;
}

// Consumes the next row of `rest` into `cells`, and advances `line`. Returns false if the row's
// quoting is malformed.
bool ConsumeRow(re2::StringPiece& rest, int& line, std::vector<std::string>& cells) {
  static const RE2 kCell(
      R"re([ \t]*(?:"((?:[^"]|"")*)"[ \t]*|([^,"\r\n][^,\r\n]*|))(,|\r\n|\n|\r|$))re", RE2::Latin1);
  cells.clear();
  for (std::string end = ","; end == ",";) {
    std::string quoted;
    std::string plain;
    if (!RE2::Consume(&rest, kCell, &quoted, &plain, &end) ||
        absl::StripLeadingAsciiWhitespace(plain).find('"') == 0)
      return false;
    line += static_cast<int>(std::ranges::count(quoted, '\n'));
    std::string& cell = cells.emplace_back(absl::StrCat(
        absl::StrReplaceAll(quoted, {{"\"\"", "\""}}), absl::StripAsciiWhitespace(plain)));
    if (cell.starts_with('\'') && LooksLikeFormula(cell)) cell.erase(0, 1);
  }
  ++line;
  return true;
}

CsvRow::Columns ReadHeader(const std::vector<std::string>& cells, const CsvLayout& layout,
                           const Position& at, Diagnostics& diagnostics) {
  std::vector<std::string> known = layout.required;
  known.insert(known.end(), layout.optional.begin(), layout.optional.end());
  CsvRow::Columns columns;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (std::ranges::find(known, cells[i]) == known.end()) {
      diagnostics.Warn(at, "",
                       absl::StrCat("the column ", Quote(cells[i]), " is not used",
                                    Suggestion(cells[i], known)));
    } else if (!columns.emplace(cells[i], i).second) {
      diagnostics.Error(at, cells[i], "the column is there twice");
    }
  }
  for (const std::string& name : layout.required) {
    if (columns.contains(name)) continue;
    diagnostics.Error(at, name,
                      cells.size() == 1
                          ? "the column is missing; columns must be separated by commas"
                          : "the column is missing");
  }
  return columns;
}

}  // namespace

std::string CsvLine(const std::vector<std::string>& cells) {
  return absl::StrJoin(cells, ",",
                       [](std::string* out, const std::string& raw) {
                         const std::string cell = LooksLikeFormula(raw) ? "'" + raw : raw;
                         const bool plain = cell.find_first_of(",\"\r\n#") == std::string::npos &&
                                            absl::StripAsciiWhitespace(cell) == cell;
                         *out += plain
                                     ? cell
                                     : absl::StrCat(
                                           "\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
                       }) +
         "\n";
}

const std::string& CsvRow::Text(const std::string& column) const {
  static const std::string kEmpty;
  const auto found = columns_.find(column);
  return found == columns_.end() ? kEmpty : cells_[found->second];
}

std::optional<double> CsvRow::Number(const std::string& column, double max) const {
  if (Text(column).empty()) return std::nullopt;
  if (double number = 0; absl::SimpleAtod(Text(column), &number) && number >= 0 && number <= max)
    return number;
  Error(column, absl::StrCat("must be a number from 0 to ", static_cast<int64_t>(max), ", not ",
                             Quote(Text(column))));
  return std::nullopt;
}

std::optional<int64_t> CsvRow::Integer(const std::string& column, int64_t max) const {
  const std::optional<double> number = Number(column, static_cast<double>(max));
  if (!number) return std::nullopt;
  if (*number == std::floor(*number)) return std::llround(*number);
  Error(column, "must be a whole number, not " + Quote(Text(column)));
  return std::nullopt;
}

std::optional<bool> CsvRow::Boolean(const std::string& column) const {
  if (Text(column).empty()) return std::nullopt;
  if (bool value = false; absl::SimpleAtob(Text(column), &value)) return value;
  Error(column, "must be true or false, not " + Quote(Text(column)));
  return std::nullopt;
}

void ReadCsv(absl::string_view text, const std::string& file_name, const CsvLayout& layout,
             Diagnostics& diagnostics, absl::FunctionRef<void(const CsvRow&)> on_row) {
  static const RE2 kIgnoredLine(R"((?:#[^\r\n]*|[ \t,]*)(?:\r\n|\n|\r|$))", RE2::Latin1);
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  re2::StringPiece rest(text.data(), text.size());
  const size_t errors = diagnostics.error_count();
  Position at = {std::make_shared<const std::string>(file_name), 1};
  std::optional<CsvRow::Columns> columns;
  size_t width = 0;
  std::vector<std::string> cells;
  for (int line = 1; !rest.empty() && diagnostics.error_count() < errors + limits::kDiagnostics;) {
    if (RE2::Consume(&rest, kIgnoredLine)) {
      ++line;
      continue;
    }
    at.line = line;
    if (!ConsumeRow(rest, line, cells))
      return diagnostics.Error(at, "", "a quote is not closed, or text follows it");
    if (!std::ranges::all_of(cells, [](const std::string& cell) { return IsText(cell); })) {
      return diagnostics.Error(at, "", "this is not UTF-8 text; save the file as UTF-8");
    }
    if (!columns) {
      columns = ReadHeader(cells, layout, at, diagnostics);
      width = cells.size();
      if (diagnostics.error_count() > errors) return;
    } else if (cells.size() != width) {
      diagnostics.Error(at, "",
                        absl::StrCat("the row has ", Count(std::ssize(cells), "cell"),
                                     ", and the header ", width));
    } else {
      const CsvRow row(*columns, cells, at, diagnostics);
      for (const std::string& name : layout.required) {
        if (row.Text(name).empty()) row.Error(name, "is empty");
      }
      on_row(row);
    }
  }
  if (!columns)
    diagnostics.Error(
        at, "", "the file is empty; it needs a header with " + absl::StrJoin(layout.required, ","));
}

}  // namespace drover
