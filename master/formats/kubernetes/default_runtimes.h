#pragma once

#include <string>
#include <vector>

#include "common/config/schema.h"

// The ClusterTrainingRuntimes that every cluster has. One that is applied under the same name takes
// a default's place.
namespace drover::formats::kubernetes {

const std::vector<Json>& DefaultRuntimeManifests();

// Returns what Context::find_runtime does, for the defaults alone.
Json DefaultRuntimeSpec(const std::string& key);

}  // namespace drover::formats::kubernetes
