#include "common/model/dependency.h"

#include <absl/strings/match.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {
namespace {

// Both are in the order of Dependency::Kind.
constexpr std::array kDependencyPrefixes = {"ok:", "any:", "failed:"};
constexpr std::array kDependencyVerbs = {"complete", "end", "fail"};

}  // namespace

absl::StatusOr<Dependency> Dependency::Parse(absl::string_view text) {
  Kind kind = Kind::kOk;
  if (text.find(':') != absl::string_view::npos) {
    size_t index = 0;
    while (index < kDependencyPrefixes.size() &&
           !absl::ConsumePrefix(&text, kDependencyPrefixes.at(index)))
      ++index;
    if (index == kDependencyPrefixes.size())
      return Invalid(Quote(text), " must be a reference, alone or after ok:, any: or failed:");
    kind = static_cast<Kind>(index);
  }
  if (absl::StartsWith(text, "array/")) {
    ASSIGN_OR_RETURN(const JobId first, ParseArrayReference(text));
    return Dependency{first, kind, /*is_array=*/true};
  }
  ASSIGN_OR_RETURN(const Reference target, Reference::Parse(text));
  return Dependency{target, kind};
}

std::string Dependency::ToString() const {
  return absl::StrCat(kind == Kind::kOk ? "" : kDependencyPrefixes.at(static_cast<size_t>(kind)),
                      TargetName());
}

std::string Dependency::TargetName() const {
  return is_array ? ArrayReference(JobId{target.id}) : target.ToString();
}

bool Dependency::IsMetBy(v1::Phase phase) const {
  return kind == Kind::kAny ||
         phase == (kind == Kind::kOk ? v1::PHASE_COMPLETED : v1::PHASE_FAILED);
}

const char* Dependency::verb() const { return kDependencyVerbs.at(static_cast<size_t>(kind)); }

}  // namespace drover
