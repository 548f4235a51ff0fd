#pragma once

#include <cstdint>
#include <string>

#include "drover/v1/experiment.pb.h"

// Points of a search space. Each is computed from its number alone, so nothing is enumerated
// ahead, and no generator state has to survive a restart.
namespace drover::searcher {

// The number of points in the grid, or the largest int64_t if there are more.
int64_t GridSize(const v1::ExperimentSpec& spec);

// The hyperparameters of trial `number` (from 1), as a JSON object.
std::string PointOf(const v1::ExperimentSpec& spec, bool on_grid, int64_t number, int draw);

// A well-mixed function of both arguments, the same on every platform and in every release.
uint64_t Mix(uint64_t seed, uint64_t value);

}  // namespace drover::searcher
