#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include <cerrno>

#define DROVER_CONCAT_INNER(a, b) a##b
#define DROVER_CONCAT(a, b) DROVER_CONCAT_INNER(a, b)

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status checked_status = (expression); !checked_status.ok()) { \
      return checked_status;                                                \
    }                                                                       \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define DROVER_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return result.status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  DROVER_ASSIGN_OR_RETURN(DROVER_CONCAT(result_, __LINE__), target, expression)

namespace drover {

// Returns the status for `errno`, with `what` as the description of the failed operation.
template <typename... Parts>
absl::Status ErrnoError(const Parts&... what) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat(what...));
}

template <typename... Parts>
absl::Status Invalid(const Parts&... message) {
  return absl::InvalidArgumentError(absl::StrCat(message...));
}

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

}  // namespace drover
