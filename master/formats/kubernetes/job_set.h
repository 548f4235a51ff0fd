#pragma once

#include <string>

#include "master/plugins/draft.h"

// JobSet, which is a kind of its own and also the template of a training runtime.
namespace drover::formats::kubernetes {

// Defined in job_set_schema.cc.
Schema JobSetSpec(bool in_runtime);

// What a TrainJob knows about its JobSet's pods.
struct TrainingSteps {
  // The replicated job whose pods work in lockstep under a framework, and so restart together.
  std::string trainer;
  // The one whose pods MPI's launcher has entered, so that it restarts with them.
  std::string mpi_nodes;
};

// Fills in the draft from a JobSet's `metadata` and `spec`. `steps` is null for a JobSet that is
// not a TrainJob's.
void AddJobSet(plugins::Draft& draft, const Json& job_set, const TrainingSteps* steps);

}  // namespace drover::formats::kubernetes
