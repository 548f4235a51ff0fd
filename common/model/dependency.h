#pragma once

#include <string>

#include "common/model/reference.h"

namespace drover {

// One entry of JobSpec.after, such as "job/12" or "any:experiment/3".
struct Dependency {
  // How the target must end: completed, in any way, or failed.
  enum class Kind { kOk, kAny, kFailed };

  static absl::StatusOr<Dependency> Parse(absl::string_view text);

  // Returns the form that Parse reads. Kind::kOk gets no prefix.
  std::string ToString() const;
  // Such as "job/12" or "array/12".
  std::string TargetName() const;
  // Whether the dependency is met by a target that has finished in `phase`.
  bool IsMetBy(v1::Phase phase) const;
  // What the target must do: "complete", "end" or "fail".
  const char* verb() const;

  auto operator<=>(const Dependency&) const = default;

  Reference target;
  Kind kind = Kind::kOk;
  // The dependency is on the whole array whose first job is `target`.
  bool is_array = false;
};

}  // namespace drover
