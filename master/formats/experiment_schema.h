#pragma once

#include "common/config/schema.h"

namespace drover::formats {

// What a Determined 0.38 experiment file may hold. `hyperparameters` is declared but not read.
// With `harness`, the keys that Determined's own training loop reads draw no warning.
const Schema& ExperimentSchema(bool harness = false);

}  // namespace drover::formats
