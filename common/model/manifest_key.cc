#include "common/model/manifest_key.h"

#include <absl/strings/str_cat.h>

#include "common/model/object_key.h"

namespace drover {

std::string ManifestKey(absl::string_view api_version, absl::string_view kind,
                        absl::string_view workspace, absl::string_view name) {
  if (api_version == "batch/v1") return ObjectKey::Of(absl::StrCat("batch", kind), workspace, name);
  return ObjectKey::Of(kind == "Job" ? "vcjob" : kind, workspace, name);
}

std::string ManifestKey(const v1::JobSpec& spec) {
  return ManifestKey(spec.origin().api_version(), spec.origin().kind(), spec.workspace(),
                     spec.name());
}

}  // namespace drover
