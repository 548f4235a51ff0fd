#include "common/config/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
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

constexpr std::array kSeparators = {',', ';', '\t'};
constexpr char kNotText[] = "this is not UTF-8 text; save the file as UTF-8";
// How many rows may come before the header, such as a title.
constexpr int kMaxRowsBeforeHeader = 10;

// Matches a cell, quoted or plain, and what ends it.
const RE2& CellPattern(char separator) {
  const auto pattern = [](const std::string& spaces, const std::string& end) {
    return absl::StrCat(spaces, R"re((?:"((?:[^"]|"")*)")re", spaces, "|([^", end,
                        R"re("\r\n][^)re", end, R"re(\r\n]*|))()re", end, R"re(|\r\n|\n|\r|$))re");
  };
  static const RE2 kCommas(pattern("[ \t]*", ","), RE2::Latin1);
  static const RE2 kSemicolons(pattern("[ \t]*", ";"), RE2::Latin1);
  static const RE2 kTabs(pattern(" *", "\t"), RE2::Latin1);
  return separator == ',' ? kCommas : separator == ';' ? kSemicolons : kTabs;
}

// Consumes the next row of `rest` into `cells`, and advances `line`. Returns false if the row's
// quoting is malformed.
bool ConsumeRow(re2::StringPiece& rest, char separator, int& line,
                std::vector<std::string>& cells) {
  cells.clear();
  for (std::string end(1, separator); end.starts_with(separator);) {
    std::string quoted;
    std::string plain;
    if (!RE2::Consume(&rest, CellPattern(separator), &quoted, &plain, &end) ||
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

bool ConsumeIgnoredLine(re2::StringPiece& rest) {
  static const RE2 kIgnoredLine(R"((?:#[^\r\n]*|[ \t,;]*)(?:\r\n|\n|\r|$))", RE2::Latin1);
  return RE2::Consume(&rest, kIgnoredLine);
}

// "Num GPU" is num_gpu.
std::string ColumnName(const std::string& cell) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(cell), {{" ", "_"}, {"-", "_"}});
}

bool IsKnown(const CsvLayout& layout, const std::string& name) {
  return std::ranges::count(layout.required, name) + std::ranges::count(layout.optional, name) > 0;
}

// Returns the separator with which the next row names most columns, and how many that is.
std::pair<char, int64_t> SeparatorOf(re2::StringPiece rest, const CsvLayout& layout) {
  std::pair<char, int64_t> best = {',', 0};
  for (const char separator : kSeparators) {
    re2::StringPiece row = rest;
    int line = 0;
    std::vector<std::string> cells;
    if (!ConsumeRow(row, separator, line, cells)) continue;
    const int64_t known = std::ranges::count_if(
        cells, [&](const std::string& cell) { return IsKnown(layout, ColumnName(cell)); });
    if (known > best.second) best = {separator, known};
  }
  return best;
}

// Advances `rest` and `line` to the header, and returns its separator. That is the one of the first
// few rows that names most columns.
std::optional<char> SkipToHeader(re2::StringPiece& rest, int& line, const CsvLayout& layout) {
  static const RE2 kLine(R"([^\r\n]*(?:\r\n|\n|\r|$))", RE2::Latin1);
  std::pair<char, int64_t> best = {',', 0};
  re2::StringPiece row = rest;
  for (int number = line, rows = 0; !row.empty() && rows <= kMaxRowsBeforeHeader; ++number) {
    if (ConsumeIgnoredLine(row)) continue;
    if (const std::pair<char, int64_t> found = SeparatorOf(row, layout);
        found.second > best.second) {
      best = found;
      rest = row;
      line = number;
    }
    RE2::Consume(&row, kLine);
    ++rows;
  }
  return best.second > 0 ? std::optional(best.first) : std::nullopt;
}

CsvRow::Columns ReadHeader(const std::vector<std::string>& cells, const CsvLayout& layout,
                           const Position& at, Diagnostics& diagnostics) {
  std::vector<std::string> known = layout.required;
  known.insert(known.end(), layout.optional.begin(), layout.optional.end());
  CsvRow::Columns columns;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string name = ColumnName(cells[i]);
    if (name.empty()) continue;
    if (!IsKnown(layout, name)) {
      diagnostics.Warn(
          at, "",
          absl::StrCat("the column ", Quote(cells[i]), " is not used", Suggestion(name, known)));
    } else if (!columns.emplace(name, i).second) {
      diagnostics.Error(at, cells[i], "the column is there twice");
    }
  }
  for (const std::string& name : layout.required) {
    if (!columns.contains(name)) diagnostics.Error(at, name, "the column is missing");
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
  if (double number = 0;
      absl::SimpleAtod(
          decimal_comma_ ? absl::StrReplaceAll(Text(column), {{",", "."}}) : Text(column),
          &number) &&
      number >= 0 && number <= max)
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
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  re2::StringPiece rest(text.data(), text.size());
  const size_t errors = diagnostics.error_count();
  Position at = {std::make_shared<const std::string>(file_name), 1, 1};
  int line = 1;
  const std::optional<char> separator = SkipToHeader(rest, line, layout);
  if (!separator) {
    return diagnostics.Error(
        at, "",
        !IsText(text) ? kNotText
                      : absl::StrCat(absl::StripAsciiWhitespace(text).empty()
                                         ? "the file is empty"
                                         : "no row is a header for this kind of file",
                                     "; it needs a row that names the columns, among them ",
                                     absl::StrJoin(layout.required, ", "),
                                     ", with commas, semicolons or tabs between"));
  }
  std::optional<CsvRow::Columns> columns;
  size_t width = 0;
  std::vector<std::string> cells;
  while (!rest.empty() && diagnostics.error_count() < errors + limits::kDiagnostics) {
    if (ConsumeIgnoredLine(rest)) {
      ++line;
      continue;
    }
    at.line = line;
    if (!ConsumeRow(rest, *separator, line, cells))
      return diagnostics.Error(at, "", "a quote is not closed, or text follows it");
    if (!std::ranges::all_of(cells, [](const std::string& cell) { return IsText(cell); })) {
      return diagnostics.Error(at, "", kNotText);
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
      const CsvRow row(*columns, cells, *separator == ';', at, diagnostics);
      for (const std::string& name : layout.required) {
        if (row.Text(name).empty()) row.Error(name, "is empty");
      }
      on_row(row);
    }
  }
}

}  // namespace drover
