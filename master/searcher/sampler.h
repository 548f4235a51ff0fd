#pragma once

#include <memory>

#include "drover/v1/experiment.pb.h"

namespace drover::searcher {

// Chooses hyperparameters from what earlier trials have found. What it suggests depends only on the
// seed and on the trials that it has been told of, and not on the order of telling.
class Sampler {
 public:
  virtual ~Sampler() = default;

  // Called when a trial is created or restored, and again when it has finished.
  virtual void Record(const v1::Trial& trial, bool finished) = 0;

  // Fills in a trial that has its number. Returns false if it must wait for other trials.
  virtual bool Suggest(v1::Trial& trial) const = 0;

  // Whether each further result would improve the next suggestion.
  virtual bool gains_by_waiting() const { return false; }
};

// `spec` must outlive the sampler. These are in tpe.cc and pbt.cc.
std::unique_ptr<Sampler> MakeTpeSampler(const v1::ExperimentSpec& spec);
std::unique_ptr<Sampler> MakePbtSampler(const v1::ExperimentSpec& spec);

}  // namespace drover::searcher
