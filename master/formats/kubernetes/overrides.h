// Pod overrides: a partial Pod from an experiment or a pool, over which Drover merges its own.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "common/config/schema.h"
#include "drover/v1/job.pb.h"

namespace drover::formats::kubernetes {

// In overrides, this container name stands for the task's main container.
inline constexpr char kMainContainerAlias[] = "determined-container";

// Checks only the keys that Drover itself reads. Kubernetes validates the rest.
Schema PodOverrides();
// Parses a container's `pod_spec_json`. Empty text gives an empty map.
absl::StatusOr<Json> ReadOverrides(const std::string& text);

// Returns `base` with `top` merged over it. Maps merge, and so do items of lists that have the same
// name or mountPath. Other items are added. Where both have a plain value, `top` wins.
Json MergeOverrides(Json base, const Json& top);

// Whether the overrides do nothing but choose nodes and add labels.
bool OnlySelectsNodesOrLabels(const Json& overrides);

}  // namespace drover::formats::kubernetes
