#include "common/model/placement.h"

#include <absl/strings/str_split.h>
#include <re2/re2.h>
#include <sys/utsname.h>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {

absl::StatusOr<v1::Requirement> ParseRequirement(const std::string& text) {
  static const RE2 kForm(R"(\s*(!?)([^\s!=<>]+)\s*(?:(==?|!=|<|>)\s*([^,=]*?))?\s*)");
  v1::Requirement requirement;
  std::string negated;
  std::string op;
  std::string values;
  if (!RE2::FullMatch(text, kForm, &negated, requirement.mutable_key(), &op, &values) ||
      !IsLabelKey(requirement.key()) || (!negated.empty() && !op.empty())) {
    return Invalid(Quote(text), " is not one of KEY=A|B, KEY!=A|B, KEY, !KEY, KEY>N and KEY<N");
  }
  requirement.set_op(op.empty()
                         ? (negated.empty() ? v1::OPERATOR_EXISTS : v1::OPERATOR_DOES_NOT_EXIST)
                     : op == "!=" ? v1::OPERATOR_NOT_IN
                     : op == ">"  ? v1::OPERATOR_GREATER
                     : op == "<"  ? v1::OPERATOR_LESS
                                  : v1::OPERATOR_IN);
  if (op.empty()) return requirement;
  for (const absl::string_view value : absl::StrSplit(values, '|'))
    requirement.add_values(std::string(value));
  return requirement;
}

absl::StatusOr<v1::Taint> ParseTaint(const std::string& text) {
  static const RE2 kForm(R"(([^=:]+)(=[^=:]{0,1000})?(?::(NoSchedule|PreferNoSchedule))?)");
  std::string key;
  std::string value;
  std::string effect;
  if (!RE2::FullMatch(text, kForm, &key, &value, &effect) || (key != "*" && !IsLabelKey(key))) {
    return Invalid(Quote(text), " is not KEY[=VALUE][:NoSchedule|:PreferNoSchedule]");
  }
  v1::Taint taint;
  if (key != "*") taint.set_key(key);
  if (!value.empty()) taint.set_value(value.substr(1));
  if (!effect.empty())
    taint.set_effect(effect == "NoSchedule" ? v1::TAINT_EFFECT_NO_SCHEDULE
                                            : v1::TAINT_EFFECT_PREFER_NO_SCHEDULE);
  return taint;
}

absl::Status CheckNamedResource(const std::string& name, int64_t amount) {
  static const RE2 kBuiltIn("slots?|gpus?|cpus?|memory");
  if (RE2::FullMatch(name, kBuiltIn))
    return Invalid(name, " is built in, and has a setting of its own");
  if (!IsLabelKey(name)) return Invalid(Quote(name), " is not the name of a resource");
  if (amount < 0 || amount > limits::kNamedAmount)
    return Invalid(name, " must be from 0 to ", limits::kNamedAmount);
  return absl::OkStatus();
}

std::string HostArchitecture() {
  utsname system{};
  uname(&system);
  const std::string machine = system.machine;
  return machine == "x86_64" ? "amd64" : machine == "aarch64" ? "arm64" : machine;
}

}  // namespace drover
