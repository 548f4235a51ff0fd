#pragma once

#include <absl/status/statusor.h>

#include "common/config/schema.h"

namespace drover::kubernetes_api {

// Applies a patch of this media type: a JSON patch, a merge patch or a strategic merge patch.
absl::StatusOr<Json> Patched(Json document, const std::string& media_type, const Json& patch);

// Returns the merge patch that turns one object into another.
Json MergePatchBetween(const Json& before, const Json& after);

}  // namespace drover::kubernetes_api
