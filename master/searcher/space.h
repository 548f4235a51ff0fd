#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drover/v1/experiment.pb.h"

// Points of a search space. Each is computed from its number alone, so nothing is enumerated
// ahead, and no generator state has to survive a restart.
namespace drover::searcher {

// The number of points in the grid, or 2^62 if there are more.
int64_t GridSize(const v1::ExperimentSpec& spec);

// The hyperparameters of trial `number` (from 1), as a JSON object.
std::string PointOf(const v1::ExperimentSpec& spec, bool on_grid, int64_t number, int draw);

// A well-mixed function of both arguments, the same on every platform and in every release.
uint64_t Mix(uint64_t seed, uint64_t value);

// Each hyperparameter's range is mapped to the numbers from 0 to 1, in which its random values are
// uniform. A point has one such coordinate for each hyperparameter of the spec.
using UnitPoint = std::vector<double>;
UnitPoint ToUnitPoint(const v1::ExperimentSpec& spec, const std::string& hparams_json);
std::string FromUnitPoint(const v1::ExperimentSpec& spec, const UnitPoint& point);

// How many values a hyperparameter can take, or zero if it is continuous.
double CountValues(const v1::Hyperparameter& axis);

// The random numbers for one trial.
class Random {
 public:
  Random(uint64_t seed, int64_t trial) : seed_(Mix(Mix(seed, trial), UINT64_MAX)) {}

  // From 0 to below 1.
  double Uniform() { return static_cast<double>(Mix(seed_, drawn_++) >> 11) * 0x1p-53; }
  size_t Below(size_t bound) { return static_cast<size_t>(Uniform() * static_cast<double>(bound)); }
  double Normal();

 private:
  uint64_t seed_;
  uint64_t drawn_ = 0;
};

}  // namespace drover::searcher
