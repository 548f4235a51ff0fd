#include "master/api/kubernetes/wire/selector.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::kubernetes_api {

absl::StatusOr<Selector> Selector::Parse(absl::string_view text) {
  static const RE2 kRequirement(R"(\s*(?:!\s*([\w./-]+)|([\w./-]+)(?:\s*(==?|!=|<|>)\s*([\w./:-]*))"
                                R"(|\s+(in|notin)\s*\(([\w.,\s-]*)\))?)\s*(,|$))");
  Selector selector;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string comma; !rest.empty() || !comma.empty();) {
    std::string absent;
    std::string key;
    std::string op;
    std::string value;
    std::string set_op;
    std::string set;
    if (!RE2::Consume(&rest, kRequirement, &absent, &key, &op, &value, &set_op, &set, &comma))
      return Invalid("the selector ", Quote(text), " is not valid at ", Quote(std::string(rest)));
    static const std::map<std::string, Requirement::Operator> kOperators = {
        {"", Requirement::kExists}, {"=", Requirement::kIn},     {"==", Requirement::kIn},
        {"in", Requirement::kIn},   {"!=", Requirement::kNotIn}, {"notin", Requirement::kNotIn},
        {"<", Requirement::kLess},  {">", Requirement::kGreater}};
    Requirement& added = selector.requirements_.emplace_back(Requirement{
        absent + key, absent.empty() ? kOperators.at(op + set_op) : Requirement::kAbsent});
    for (const absl::string_view part : absl::StrSplit(set.empty() ? value : set, ','))
      added.values.emplace_back(absl::StripAsciiWhitespace(part));
    if (int64_t number = 0; (op == "<" || op == ">") && !absl::SimpleAtoi(value, &number))
      return Invalid("the selector compares ", key, " with ", Quote(value), ", which is no number");
  }
  return selector;
}

bool Selector::Requirement::HoldsFor(const Labels& labels) const {
  const auto found = labels.find(key);
  if (found == labels.end()) return op == kAbsent || op == kNotIn;
  if (op == kExists || op == kAbsent) return op == kExists;
  if (op == kIn || op == kNotIn)
    return (std::ranges::find(values, found->second) != values.end()) == (op == kIn);
  int64_t has = 0;
  int64_t bound = 0;
  return absl::SimpleAtoi(found->second, &has) && absl::SimpleAtoi(values[0], &bound) &&
         (op == kLess ? has < bound : has > bound);
}

bool Selector::Matches(const Labels& labels) const {
  return std::ranges::all_of(requirements_,
                             [&](const Requirement& each) { return each.HoldsFor(labels); });
}

std::vector<std::string> Selector::Keys() const {
  std::vector<std::string> keys(requirements_.size());
  std::ranges::transform(requirements_, keys.begin(), &Requirement::key);
  return keys;
}

std::string Selector::Required(const std::string& key) const {
  for (const Requirement& each : requirements_) {
    if (each.key == key && each.op == Requirement::kIn && each.values.size() == 1)
      return each.values[0];
  }
  return "";
}

}  // namespace drover::kubernetes_api
