#include "cli/commands/sweep_params.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <cmath>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/hparams.h"

namespace drover::cli {
namespace {

absl::StatusOr<Json> ParseRange(const std::string& kind, const std::string& low,
                                const std::string& high) {
  if (kind == "int") {
    int64_t min = 0;
    int64_t max = 0;
    if (!absl::SimpleAtoi(low, &min) || !absl::SimpleAtoi(high, &max) || min >= max)
      return Invalid("needs two whole numbers, the lower one first");
    return Json{{"type", "int"}, {"minval", min}, {"maxval", max}};
  }
  double min = 0;
  double max = 0;
  if (!absl::SimpleAtod(low, &min) || !absl::SimpleAtod(high, &max) || !(min < max) ||
      !std::isfinite(max - min))
    return Invalid("needs two numbers, the lower one first");
  if (kind == "uniform") return Json{{"type", "double"}, {"minval", min}, {"maxval", max}};
  if (min <= 0)
    return Invalid("needs ends above 0; they are values and not exponents, as in log:1e-5:1e-1");
  return Json{
      {"type", "log"}, {"base", 10}, {"minval", std::log10(min)}, {"maxval", std::log10(max)}};
}

absl::StatusOr<Json> ParseParamSpec(const std::string& spec) {
  const std::vector<std::string> parts = absl::StrSplit(spec, ':');
  const bool is_range =
      parts.size() > 1 && (parts[0] == "int" || parts[0] == "uniform" || parts[0] == "log");
  if (is_range && parts.size() == 3) return ParseRange(parts[0], parts[1], parts[2]);
  // Other tools' forms, such as 0:1, 1..5, [1,2] and uniform(0,1), would be taken for text.
  if (is_range ||
      RE2::FullMatch(spec, R"((\w+:)?[-+.\d][-+.\deE]*(:|\.\.| +)[-+.\deE ]+|\w*[[({].*,.*[\])}])"))
    return Invalid("is not A,B,C, int:LOW:HIGH, uniform:LOW:HIGH or log:LOW:HIGH");
  Json values = Json::array();
  for (const absl::string_view value : absl::StrSplit(spec, ',')) {
    if (value.empty()) return Invalid("has an empty value");
    values.push_back(ParseHparamValue(std::string(value)));
  }
  return Json{{"type", "categorical"}, {"vals", values}};
}

}  // namespace

absl::StatusOr<ParamsByName> ParseParams(const std::vector<std::string>& flags) {
  ParamsByName params;
  for (const std::string& text : flags) {
    std::string name;
    std::string spec;
    if (!IsText(text) ||
        !RE2::FullMatch(text, R"((?s)([A-Za-z_][\w-]*(?:\.[\w-]+)*)=(.*))", &name, &spec))
      return Invalid("--param: ", Quote(text), " is not like lr=log:1e-5:1e-1 or layers=2,4,8");
    const absl::StatusOr<Json> param = ParseParamSpec(spec);
    if (!param.ok()) return Invalid("--param: ", Quote(text), " ", param.status().message());
    for (const auto& [other, unused] : params) {
      if ((name + ".").starts_with(other + ".") || other.starts_with(name + "."))
        return Invalid("--param: ", std::min(name, other), " is there twice");
    }
    params[name] = *param;
  }
  return params;
}

}  // namespace drover::cli
