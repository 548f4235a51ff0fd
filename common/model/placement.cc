#include "common/model/placement.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>
#include <sys/utsname.h>

#include "common/base/duration.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"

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

std::string FormatRequirement(const v1::Requirement& requirement) {
  static const std::map<v1::Operator, std::string> kSigns = {{v1::OPERATOR_IN, "="},
                                                             {v1::OPERATOR_NOT_IN, "!="},
                                                             {v1::OPERATOR_GREATER, ">"},
                                                             {v1::OPERATOR_LESS, "<"}};
  const auto sign = kSigns.find(requirement.op());
  return absl::StrCat(requirement.op() == v1::OPERATOR_DOES_NOT_EXIST ? "!" : "", requirement.key(),
                      sign != kSigns.end() ? sign->second : "",
                      absl::StrJoin(requirement.values(), "|"));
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

absl::StatusOr<v1::Constraint> ParseConstraint(v1::ConstraintKind kind, bool preferred,
                                               const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  const auto& [level, detail] = parts;
  if (!IsLabelKey(level))
    return Invalid(Quote(level), " is not host, or the key of an agent's label such as rack");
  v1::Constraint constraint;
  constraint.set_kind(kind);
  constraint.set_level(level);
  constraint.set_weight(preferred ? 1 : 0);
  if (level == text) return constraint;
  if (kind == v1::CONSTRAINT_KIND_SPREAD && detail.find('=') == std::string::npos) {
    int skew = 0;
    if (!absl::SimpleAtoi(detail, &skew) || skew < 1)
      return Invalid("the skew must be a whole number from 1, not ", Quote(detail));
    constraint.set_max_skew(skew);
  } else if (kind == v1::CONSTRAINT_KIND_TOPOLOGY) {
    if (!preferred) return Invalid("only a preferred topology has a wait");
    const std::optional<absl::Duration> wait = ParseDuration(detail);
    if (!wait) return Invalid("the wait must be a time such as 30s or 10m, not ", Quote(detail));
    *constraint.mutable_wait() = ToProto(*wait);
  } else if (detail.find('=') != std::string::npos) {
    ASSIGN_OR_RETURN(*constraint.mutable_selector()->add_requirements(), ParseRequirement(detail));
  } else {
    constraint.add_roles(detail);
  }
  return constraint;
}

bool IsHostLevel(const std::string& level) {
  return level == "host" || level == "agent" || level == "kubernetes.io/hostname";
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
