// A Pod that an experiment or a pool gives, for Drover's own to be laid over.
#pragma once

#include <absl/status/statusor.h>

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

namespace drover::formats::kubernetes {

// Stands for the task's own container.
inline constexpr char kOwnContainer[] = "determined-container";

// It checks what Drover itself reads. The rest is for Kubernetes to judge.
Schema PodOverrides();
// A container's `pod_spec_json`. An empty one gives an empty map.
absl::StatusOr<Json> ReadOverrides(const std::string& text);

// Maps merge, and so do items of lists that have the same name or mountPath. Other items are
// added. Where both have a plain value, that of `top` counts.
Json LayOver(Json base, const Json& top);

// Whether it does nothing but choose nodes and add labels.
bool IsHarmless(const Json& overrides);

}  // namespace drover::formats::kubernetes
