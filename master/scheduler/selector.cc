#include "master/scheduler/selector.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include <algorithm>

namespace drover::scheduler {
namespace {

constexpr int32_t kSoftTaintCost = 1 << 20;

// "NVIDIA A100-SXM4" becomes " nvidia a100 sxm4 ".
std::string Words(const std::string& text) {
  std::string words = " " + absl::AsciiStrToLower(text) + " ";
  std::ranges::replace_if(
      words, [](char c) { return c == '-' || c == '_'; }, ' ');
  return words;
}

bool Meets(const Labels& labels, const Requirement& requirement) {
  using enum Requirement::Operator;
  const auto label = labels.find(requirement.key);
  if (label == labels.end()) return requirement.op == kNotIn || requirement.op == kDoesNotExist;
  const std::vector<std::string>& values = requirement.values;
  if (requirement.op == kIn || requirement.op == kNotIn) {
    return (std::ranges::find(values, label->second) != values.end()) == (requirement.op == kIn);
  }
  if (requirement.op != kGreater && requirement.op != kLess) return requirement.op == kExists;
  int64_t number = 0;
  int64_t bound = 0;
  return absl::SimpleAtoi(label->second, &number) && absl::SimpleAtoi(values.at(0), &bound) &&
         (requirement.op == kGreater ? number > bound : number < bound);
}

bool Tolerates(const Selector& selector, const Taint& taint) {
  return std::ranges::any_of(selector.tolerations, [&](const Toleration& toleration) {
    return (toleration.key.empty() || toleration.key == taint.key) &&
           toleration.value.value_or(taint.value) == taint.value &&
           toleration.soft.value_or(taint.soft) == taint.soft;
  });
}

}  // namespace

bool Holds(const Term& term, const Labels& labels) {
  return std::ranges::all_of(
      term, [&](const Requirement& requirement) { return Meets(labels, requirement); });
}

bool Selector::Accepts(const Slot& slot) const {
  if (models.empty()) return true;
  const std::string words = Words(slot.model);
  const size_t mig = words.find(" mig ");
  return std::ranges::any_of(models, [&](const std::string& model) {
    const std::string pattern = Words(model);
    const size_t at = words.rfind(pattern);
    return at != std::string::npos && (mig == std::string::npos || at + pattern.size() > mig + 1);
  });
}

SelectorResult ApplySelector(const Selector& selector, const NodeSpec& node) {
  const auto holds = [&](const Term& term) { return Holds(term, node.labels); };
  if ((node.traits & selector.accepts) == 0) return {Mismatch::kRuntime};
  SelectorResult result;
  result.slots = static_cast<int16_t>(
      std::ranges::count_if(node.slots, [&](const Slot& slot) { return selector.Accepts(slot); }));
  result.mixed = result.slots != std::ssize(node.slots);
  if (result.slots == 0 && !selector.models.empty()) return {Mismatch::kModel};
  if (!holds(selector.required) ||
      (!selector.alternatives.empty() && std::ranges::none_of(selector.alternatives, holds))) {
    return {Mismatch::kLabels};
  }
  for (const Taint& taint : node.taints) {
    if (Tolerates(selector, taint)) continue;
    if (!taint.soft) return {Mismatch::kTaint};
    result.preference -= kSoftTaintCost;
  }
  if (selector.run_seconds > absl::ToDoubleSeconds(node.time_left)) return {Mismatch::kMaintenance};
  for (const Preference& preference : selector.preferred) {
    if (holds(preference.term)) result.preference += preference.weight;
  }
  return result;
}

}  // namespace drover::scheduler
