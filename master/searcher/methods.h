#pragma once

#include <string>
#include <vector>

#include "common/config/schema.h"
#include "master/searcher/brackets.h"

// The values of `searcher.name`. Each is one entry of the table in methods.cc.
namespace drover::searcher {

// What a search will do. Every method is a case of it: random search is one bracket without
// rungs, and adaptive ASHA is several with fewer and fewer.
struct SearchPlan {
  std::vector<Bracket> brackets;
  int64_t concurrency = 1;
};

struct Method {
  // Only a trial that is one of several samples can be replaced by another.
  enum Space { kOneSample, kSamples, kGrid };

  std::string name;
  // Of the file's `searcher` section.
  Schema keys;
  Space space;
  // Its concurrency is for a file that sets no limit.
  SearchPlan (*plan)(const v1::ExperimentSpec& spec);
};

// The first, if there is none of that name.
const Method& MethodNamed(const std::string& name);

Schema SearcherSchema();
// Such as {batches: 100}.
Schema LengthSchema(double least);
// From what SearcherSchema has read.
v1::SearcherSpec SearcherOf(const Json& given);

SearchPlan PlanSearch(const v1::ExperimentSpec& spec);
// The hyperparameters of trial `number` (from 1), as a JSON object.
std::string HparamsOf(const v1::ExperimentSpec& spec, int64_t number, int draw = 0);

}  // namespace drover::searcher
