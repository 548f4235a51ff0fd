#include "master/service/requests.h"

#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/status.h"

namespace drover::service {

absl::StatusOr<int> PageSize(const v1::Page& page) {
  if (page.size() < 0) return Invalid("page.size: must not be negative");
  return page.size() == 0 ? 100 : std::min(page.size(), 1000);
}

absl::StatusOr<store::PageRange> PageRangeOf(const v1::Page& page, bool descending) {
  store::PageRange range = {.descending = descending};
  ASSIGN_OR_RETURN(range.limit, PageSize(page));
  if (!page.token().empty() && (!absl::SimpleAtoi(page.token(), &range.after) || range.after < 0))
    return BadPageToken();
  return range;
}

absl::Status BadPageToken() { return Invalid("page.token: must come from an earlier response"); }

absl::Status CheckDescription(const std::string& text) {
  return text.size() <= limits::kNameBytes
             ? absl::OkStatus()
             : Invalid("a name or a description has ", limits::kNameBytes, " bytes at most");
}

absl::Status CheckUnixNames(const std::string& user, const std::string& group) {
  for (const std::string& name : {user, group}) {
    if (!name.empty() && !RE2::FullMatch(name, R"(\w[\w.@$-]{0,127})"))
      return Invalid("the name of a Unix user or group has up to 128 letters, digits and _.@$-");
  }
  return absl::OkStatus();
}

}  // namespace drover::service
