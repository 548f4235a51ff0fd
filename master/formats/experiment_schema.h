#pragma once

#include "common/config/schema.h"

namespace drover::formats {

// What a Determined 0.38 experiment file may hold. `hyperparameters` is declared but not read.
const Schema& ExperimentSchema();

// A list of `log_policies`, which the master's settings have too.
Schema LogPoliciesSchema();

}  // namespace drover::formats
