#include "common/model/reference.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "absl/strings/strip.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {

absl::StatusOr<Reference> Reference::Parse(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('/', 1));
  int64_t id = 0;
  if (absl::SimpleAtoi(parts.second, &id) && id > 0) {
    if (parts.first == "job" || parts.first == "trial") return Reference(JobId{id});
    if (parts.first == "experiment") return Reference(ExperimentId{id});
  }
  return Invalid(Quote(text), " is not a reference such as job/12 or experiment/3");
}

std::string Reference::ToString() const {
  return absl::StrCat(is_job() ? "job/" : "experiment/", id);
}

std::string ArrayReference(JobId first) { return absl::StrCat("array/", Raw(first)); }

absl::StatusOr<JobId> ParseArrayReference(absl::string_view text) {
  absl::string_view number = text;
  if (int64_t id = 0;
      absl::ConsumePrefix(&number, "array/") && absl::SimpleAtoi(number, &id) && id > 0)
    return JobId{id};
  return Invalid(Quote(text), " is not an array's reference, such as array/12");
}

bool IsFinished(v1::Phase phase) {
  return phase == v1::PHASE_COMPLETED || phase == v1::PHASE_FAILED || phase == v1::PHASE_CANCELED;
}

std::string PhaseName(v1::Phase phase) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Phase_Name(phase), "PHASE_"));
}

}  // namespace drover
