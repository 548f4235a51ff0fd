#include "master/formats/log_policies.h"

#include <re2/re2.h>

#include <algorithm>
#include <string>

namespace drover::formats {

Schema LogPoliciesSchema() {
  const Schema action = Schema::Enum({"cancel_retries", "exclude_node"});
  const Schema pattern = Schema::String().Check([](Json& text, const Cursor& cursor) {
    if (const RE2 parsed(text.get<std::string>(), RE2::Quiet); !parsed.ok())
      cursor.Error(parsed.error());
  });
  return Schema::ListOf(
      Schema::Object(
          {{"name", Schema::String()},
           {"pattern", pattern},
           {"action", Schema::Either(Node::Kind::kMap,
                                     Schema::Object({{"type", action.Required()}}), action)}})
          .Check([](Json& /*policy*/, const Cursor& cursor) {
            if (!cursor["name"].found() &&
                !(cursor["pattern"].found() && cursor["action"].found())) {
              cursor.Error("needs a name, or both a pattern and an action");
            }
          }));
}

LogPolicies TranslateLogPolicies(const Json& section) {
  LogPolicies policies;
  for (const Json& entry : section) {
    v1::LogPolicy& policy = *policies.Add();
    policy.set_name(entry.value("name", ""));
    policy.set_pattern(entry.value("pattern", ""));
    const Json action = entry.value("action", Json());
    const Json type = action.is_object() ? action["type"] : action;
    policy.set_cancel_retries(type == "cancel_retries");
    policy.set_exclude_node(type == "exclude_node");
  }
  return policies;
}

LogPolicies DefaultLogPolicies() {
  return TranslateLogPolicies(
      {{{"name", "CUDA OOM"}, {"pattern", "CUDA out of memory"}},
       {{"name", "ECC Error"}, {"pattern", "uncorrectable ECC error encountered"}}});
}

void InheritLogPolicies(const LogPolicies& defaults, LogPolicies& policies) {
  for (const v1::LogPolicy& inherited : defaults) {
    const auto own =
        std::find_if(policies.begin(), policies.end(), [&](const v1::LogPolicy& policy) {
          return !policy.name().empty() && policy.name() == inherited.name();
        });
    if (own == policies.end()) {
      *policies.Add() = inherited;
    } else if (own->pattern().empty() && (own->cancel_retries() || own->exclude_node())) {
      own->set_pattern(inherited.pattern());
    }
  }
}

}  // namespace drover::formats
