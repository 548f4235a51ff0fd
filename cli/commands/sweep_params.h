#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "common/config/yaml.h"

namespace drover::cli {

// By name, each as an experiment file has it.
using ParamsByName = std::map<std::string, Json>;

// Reads the values of `drover sweep --param`, such as "lr=log:1e-5:1e-1".
absl::StatusOr<ParamsByName> ParseParams(const std::vector<std::string>& flags);

}  // namespace drover::cli
