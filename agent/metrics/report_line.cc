#include "agent/metrics/report_line.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <climits>
#include <cmath>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace drover::agent {
namespace {

using nlohmann::json;

// Python writes NaN, Infinity and -Infinity bare, which JSON forbids. This puts them in quotes.
std::string QuoteNonFinite(absl::string_view line) {
  if (!absl::StrContains(line, "NaN") && !absl::StrContains(line, "Infinity"))
    return std::string(line);
  std::string quoted;
  bool in_string = false;
  while (!line.empty()) {
    size_t length = in_string && line[0] == '\\' ? std::min<size_t>(2, line.size()) : 1;
    const char* quote = "";
    if (line[0] == '"') in_string = !in_string;
    for (const absl::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !absl::StartsWith(line, word)) continue;
      length = word.size();
      quote = "\"";
    }
    absl::StrAppend(&quoted, quote, line.substr(0, length), quote);
    line.remove_prefix(length);
  }
  return quoted;
}

std::optional<double> ParseNumber(const json& value) {
  if (value.is_number()) return value.get<double>();
  if (value == "NaN") return NAN;
  if (value == "Infinity") return INFINITY;
  if (value == "-Infinity") return -INFINITY;
  return std::nullopt;
}

void ReadValues(const std::string& group, const json& object,
                google::protobuf::Map<std::string, double>& values,
                std::vector<std::string>& problems) {
  if (!object.is_object())
    return problems.push_back(group + " must be an object of names and numbers");
  for (const auto& item : object.items()) {
    const std::string& name = item.key();
    if (name.size() > limits::kMetricNameBytes || !IsText(name)) {
      problems.push_back(absl::StrCat("a metric's name must be text of at most ",
                                      limits::kMetricNameBytes, " bytes"));
    } else if (const std::optional<double> number = ParseNumber(item.value())) {
      values[name] = *number;
    } else {
      problems.push_back(absl::StrCat(group, " value ", Quote(name), " is not a number"));
    }
  }
}

bool IsFolderName(const std::string& name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         !absl::StrContains(name, '/') && IsText(name);
}

}  // namespace

std::optional<v1::ReportEntry> ParseReportLine(absl::string_view line,
                                               std::vector<std::string>& problems) {
  if (absl::StripAsciiWhitespace(line).empty()) return std::nullopt;
  const json object = json::parse(QuoteNonFinite(line), nullptr, /*allow_exceptions=*/false);
  if (!object.is_object()) {
    problems.emplace_back("it is not a JSON object");
    return std::nullopt;
  }
  const auto step_field = object.find("step");
  const double step = step_field == object.end() ? NAN : ParseNumber(*step_field).value_or(NAN);
  if (step < 0 || step > 0x1p53 || step != std::trunc(step)) {
    problems.emplace_back("it needs a \"step\" that is a whole number from 0");
    return std::nullopt;
  }

  v1::ReportEntry entry;
  entry.set_step(static_cast<int64_t>(step));
  for (const auto& item : object.items()) {
    const std::string& key = item.key();
    if (key == "training" || key == "validation") {
      ReadValues(key, item.value(),
                 key == "training" ? *entry.mutable_training() : *entry.mutable_validation(),
                 problems);
    } else if (key == "checkpoint" && item.value().is_string() && IsFolderName(item.value())) {
      entry.set_checkpoint(item.value().get<std::string>());
    } else if (key == "shard" && item.value().is_string() && IsFolderName(item.value())) {
      entry.set_shard(item.value().get<std::string>());
    } else if (key == "tasks") {
      const double tasks = ParseNumber(item.value()).value_or(NAN);
      if (tasks >= 1 && tasks <= INT32_MAX && tasks == std::trunc(tasks) &&
          object.contains("checkpoint")) {
        entry.set_tasks(static_cast<int>(tasks));
      } else {
        problems.emplace_back("tasks must be a whole number from 1, on a line with a checkpoint");
      }
    } else if (key == "checkpoint") {
      problems.emplace_back(
          "checkpoint must be the name of a folder directly in DROVER_CHECKPOINT_DIR");
    } else if (key != "step") {
      problems.push_back(
          absl::StrCat("unknown key ", Quote(key),
                       Suggestion(key, {"training", "validation", "checkpoint", "tasks"})));
    }
  }
  if (object.size() == 1) problems.emplace_back("it has no training, validation or checkpoint");
  return entry;
}

}  // namespace drover::agent
