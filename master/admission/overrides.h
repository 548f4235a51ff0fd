#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "common/config/yaml.h"

// Lays one experiment file over another. Each node keeps its position, for error messages.
namespace drover::admission {

// Maps are merged, and any other value is replaced.
void MergeOverrides(Node change, Node& base);

// Likewise for the invariant configs of admins' policies, in this order. Their mounts, devices and
// variables are added to the file's. Each value that they replace draws a warning.
void ApplyInvariantConfigs(const std::vector<std::string>& configs, Node& file,
                           std::vector<std::string>& warnings);

// Checks that this JSON is a valid part of an experiment file.
absl::Status CheckInvariantConfig(const std::string& config);

}  // namespace drover::admission
