#pragma once

#include "common/base/ids.h"
#include "drover/v1/experiment.pb.h"
#include "master/store/database.h"

// Changes to experiments that bypass the core, since they also apply to finished experiments.
namespace drover::store {

// Merges `edits` into the experiment's stored edits. Returns NOT_FOUND if there is no such
// experiment.
absl::Status EditExperiment(Database& database, ExperimentId id, const v1::ExperimentEdits& edits);

}  // namespace drover::store
