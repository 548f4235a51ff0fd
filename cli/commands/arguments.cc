#include "cli/commands/arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "common/base/duration.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/placement.h"
#include "common/model/reference.h"
#include "common/os/file.h"

namespace drover::cli {
namespace {

template <typename Value>
absl::StatusOr<Value> WithFlagName(const char* flag, const absl::StatusOr<Value>& value) {
  return value.ok() ? value : Invalid(flag, ": ", value.status().message());
}

absl::Status AddRequirements(const char* flag, const std::string& text,
                             google::protobuf::RepeatedPtrField<v1::Requirement>& into) {
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    ASSIGN_OR_RETURN(*into.Add(), WithFlagName(flag, ParseRequirement(ToText(part))));
  }
  return absl::OkStatus();
}

absl::Status AddPlacement(const SchedulingOptions& options, v1::Placement& placement) {
  for (const std::string& model : options.gpu_models) placement.add_gpu_models(ToText(model));
  for (const std::string& text : options.node_selectors) {
    RETURN_IF_ERROR(AddRequirements("--node-selector", text, *placement.mutable_required()));
  }
  for (const std::string& text : options.preferences) {
    RETURN_IF_ERROR(
        AddRequirements("--prefer", text, *placement.add_preferred()->mutable_requirements()));
  }
  for (const ConstraintFlag& flag : kConstraintFlags) {
    const auto given = options.constraints.find(flag.name);
    if (given == options.constraints.end()) continue;
    for (const std::string& text : given->second) {
      // This is how a rerun drops a constraint.
      if (text == "none") continue;
      ASSIGN_OR_RETURN(
          *placement.add_constraints(),
          WithFlagName(flag.name, ParseConstraint(KindOf(flag), flag.preferred, ToText(text))));
    }
  }
  for (const std::string& text : options.tolerations) {
    ASSIGN_OR_RETURN(*placement.add_tolerations(),
                     WithFlagName("--tolerate", ParseTaint(ToText(text))));
  }
  return absl::OkStatus();
}

// A requirements file's includes are relative to itself, but the node reads it at the top of the
// context. So they are rewritten to begin there.
absl::StatusOr<std::string> ReadRequirements(const fs::path& file, const fs::path& context) {
  static const RE2 kInclude(
      R"((?m)^(\s*(?:-r|-c|--requirement|--constraint)[ =]+)([^\s/:]+(?:/|\s|$)))", RE2::Latin1);
  ASSIGN_OR_RETURN(std::string text, ReadFile(file, limits::kRequirementsBytes));
  const std::string folder = fs::absolute(file)
                                 .lexically_normal()
                                 .lexically_relative(fs::absolute(context / ".").lexically_normal())
                                 .parent_path();
  if (!folder.empty() && !folder.starts_with(".."))
    RE2::GlobalReplace(&text, kInclude,
                       "\\1" + absl::StrReplaceAll(folder, {{"\\", "\\\\"}}) + "/\\2");
  return text;
}

// As in Slurm, a bare number is seconds, and the default is a minute.
absl::StatusOr<v1::WarningSignal> ParseSignalFlag(const std::string& text) {
  std::string name;
  std::string before;
  if (!RE2::FullMatch(text, "(?i)(?:SIG)?([a-z][a-z0-9]*)(?:@(.+))?", &name, &before))
    return Invalid("--signal: ", Quote(text), " is not like USR1@120s");
  if (before.empty() || absl::ascii_isdigit(before.back()))
    before = (before.empty() ? "60" : before) + "s";
  ASSIGN_OR_RETURN(const absl::Duration lead, ParseDurationFlag("--signal", before));
  v1::WarningSignal signal;
  signal.set_name(absl::AsciiStrToUpper(name));
  *signal.mutable_before() = ToProto(lead);
  return signal;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDurationFlag(const char* flag, const std::string& text) {
  const absl::Duration span = ParseDuration(text).value_or(absl::ZeroDuration());
  if (span <= absl::ZeroDuration() || span > absl::Hours(1e6)) {
    return Invalid(flag, ": ", Quote(text), " is not a time such as 90s, 2h30m or 3d");
  }
  return span;
}

absl::StatusOr<google::protobuf::Duration> ParseTimeoutFlag(const char* flag,
                                                            const std::string& text) {
  ASSIGN_OR_RETURN(const absl::Duration timeout, text == "0" || text == "0s"
                                                     ? absl::ZeroDuration()
                                                     : ParseDurationFlag(flag, text));
  return ToProto(timeout);
}

absl::StatusOr<absl::Time> ParseTimeFlag(const char* flag, const std::string& text) {
  for (const char* format :
       {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", absl::RFC3339_full}) {
    absl::Time time;
    if (absl::ParseTime(format, text, absl::LocalTimeZone(), &time, nullptr) &&
        time < absl::Now() + absl::Hours(1e6)) {
      return std::max(time, absl::UnixEpoch());
    }
  }
  if (const absl::StatusOr<absl::Duration> span = ParseDurationFlag(flag, text); span.ok())
    return absl::Now() - *span;
  return Invalid(flag, ": ", Quote(text),
                 " is not a date such as 2026-01-31, or a time ago such as 7d");
}

absl::StatusOr<v1::Amounts> ParseAmounts(const char* flag, const std::string& text) {
  v1::Amounts amounts;
  if (text == "none") return amounts;
  for (const absl::string_view part : absl::StrSplit(text, ',')) {
    std::string name = "slots";
    std::string value(part);
    RE2::FullMatch(ToText(part), R"(\s*([^=\s]+)\s*=(.*))", &name, &value);
    if (amounts.of().contains(name)) return Invalid(flag, ": ", name, " is there twice");
    double& amount = (*amounts.mutable_of())[name];
    if (name == "memory") {
      ASSIGN_OR_RETURN(const int64_t bytes, WithFlagName(flag, ParseBytes(value)));
      amount = static_cast<double>(bytes);
    } else if (!absl::SimpleAtod(value, &amount)) {
      return Invalid(flag, ": ", Quote(text),
                     " is not like 8, slots=8,cpus=64,memory=1TiB or none");
    }
  }
  return amounts;
}

absl::StatusOr<v1::UnixUser> ParseUser(const char* flag, const std::string& text) {
  uint32_t uid = 0;
  uint32_t gid = 0;
  if (!RE2::FullMatch(text, R"((\d+):(\d+))", &uid, &gid))
    return Invalid(flag, ": give numbers, as UID:GID");
  v1::UnixUser user;
  user.set_uid(uid);
  user.set_gid(gid);
  return user;
}

std::string DescribeAmounts(const v1::Amounts& amounts) {
  std::vector<std::string> parts;
  for (const auto& [name, amount] : amounts.of()) {
    parts.push_back(name == "memory" ? "memory=" + FormatBytes(std::llround(amount))
                                     : absl::StrCat(name, "=", amount));
  }
  std::ranges::sort(parts, {}, [](const std::string& part) {
    return std::pair(!part.starts_with("slots="), part);
  });
  return absl::StrJoin(parts, ",");
}

absl::StatusOr<v1::ApplyRequest> ParseScheduling(const SchedulingOptions& options,
                                                 const std::string& context) {
  v1::ApplyRequest request;
  request.set_queue(ToText(options.queue));
  if (options.time_limit) {
    ASSIGN_OR_RETURN(const absl::Duration limit,
                     ParseDurationFlag("--time-limit", *options.time_limit));
    *request.mutable_time_limit() = ToProto(limit);
  }
  request.set_requeue_at_time_limit(options.on_time_limit == "requeue");
  if (options.signal) {
    ASSIGN_OR_RETURN(*request.mutable_warning_signal(), ParseSignalFlag(*options.signal));
  }
  if (options.stall_timeout) {
    ASSIGN_OR_RETURN(*request.mutable_stall_timeout(),
                     ParseTimeoutFlag("--stall-timeout", *options.stall_timeout));
  }
  if (options.idle_timeout) {
    ASSIGN_OR_RETURN(*request.mutable_idle_timeout(),
                     ParseTimeoutFlag("--idle-timeout", *options.idle_timeout));
  }
  for (const std::string& reference : options.after) request.add_after(ToText(reference));
  for (const std::string& name : options.secrets) request.add_secrets(ToText(name));
  request.set_discard_files(options.discard_files);
  for (const std::string& text : options.inputs) {
    v1::Input& input = *request.add_inputs();
    if (!RE2::FullMatch(ToText(text), "([^=]+)=(.+)", input.mutable_name(),
                        input.mutable_reference()) ||
        !Reference::Parse(input.reference()).ok())
      return Invalid("--input: ", Quote(text), " is not like data=job/12 or model=experiment/3");
  }
  if (!options.setup.empty()) request.mutable_setup()->set_command(ToText(options.setup));
  if (!options.requirements.empty()) {
    ASSIGN_OR_RETURN(
        *request.mutable_setup()->mutable_requirements(),
        WithFlagName("--requirements", ReadRequirements(options.requirements, context)));
  }
  RETURN_IF_ERROR(AddPlacement(options, *request.mutable_placement()));
  if (request.placement().ByteSizeLong() == 0) request.clear_placement();
  for (const std::string& text : options.resources) {
    std::string name;
    int64_t amount = 0;
    if (!RE2::FullMatch(ToText(text), R"(([^=]+)=(\d+))", &name, &amount))
      return Invalid("--resource: ", Quote(text), " is not NAME=COUNT");
    if (!request.mutable_resources()->insert({name, amount}).second)
      return Invalid("--resource: ", name, " is there twice");
  }
  return request;
}

v1::ConstraintKind KindOf(const ConstraintFlag& flag) {
  v1::ConstraintKind kind{};
  v1::ConstraintKind_Parse(absl::StrCat("CONSTRAINT_KIND_", flag.kind), &kind);
  return kind;
}

}  // namespace drover::cli
