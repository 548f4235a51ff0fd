#pragma once

#include "common/config/schema.h"
#include "drover/v1/experiment.pb.h"

namespace drover::formats {

// Reads the `hyperparameters` section into a flat list of dimensions, sorted by path so that the
// order of keys in the file does not change the search. A grid needs a `count` on every range.
void ReadHyperparameters(const Cursor& section, bool grid, v1::ExperimentSpec& spec);

}  // namespace drover::formats
