#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/config/schema.h"
#include "master/searcher/brackets.h"
#include "master/searcher/sampler.h"

// The values of `searcher.name`. Each is one entry of the table in methods.cc.
namespace drover::searcher {

// What a search will do. Every method can be written this way: random search is one bracket without
// rungs, and adaptive ASHA is several brackets with fewer and fewer rungs.
struct SearchPlan {
  std::vector<Bracket> brackets;
  int64_t concurrency = 1;
};

struct Method {
  // How trials get their hyperparameters. Only with kSamples can an invalid trial be replaced.
  enum Space { kOneSample, kSamples, kGrid, kLearned, kExternal };

  std::string name;
  // The schema of the experiment's `searcher` section.
  Schema keys;
  Space space;
  // The plan's concurrency is the default, for an experiment that sets no limit.
  SearchPlan (*plan)(const v1::ExperimentSpec& spec);
  // Only for kLearned.
  std::unique_ptr<Sampler> (*sampler)(const v1::ExperimentSpec& spec) = nullptr;
};

// Returns the method of that name, or the first method if there is none.
const Method& MethodNamed(const std::string& name);

Schema SearcherSchema();
// The schema of a length, such as {batches: 100}.
Schema LengthSchema(double min);
// Translates a section that SearcherSchema has read without error.
v1::SearcherSpec SearcherOf(const Json& section);

SearchPlan PlanSearch(const v1::ExperimentSpec& spec);
// The hyperparameters of trial `number` (from 1), as a JSON object. `draw` counts how many times
// the trial has been replaced for invalid hyperparameters.
std::string HparamsOf(const v1::ExperimentSpec& spec, int64_t number, int draw = 0);

}  // namespace drover::searcher
