#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "drover/v1/job.pb.h"

namespace drover {

// Returns the ObjectKey of what a manifest describes, as text. Kubernetes and Volcano both have a
// Job and a CronJob, which only the API version tells apart.
std::string ManifestKey(absl::string_view api_version, absl::string_view kind,
                        absl::string_view workspace, absl::string_view name);
// For a job with an origin.
std::string ManifestKey(const v1::JobSpec& spec);

}  // namespace drover
