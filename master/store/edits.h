#pragma once

#include "master/store/logs.h"

// Changes to experiments that go around the core, since they hold for finished ones too.
namespace drover::store {

absl::Status EditExperiment(Database& database, ExperimentId id, const v1::ExperimentEdits& edits);

// It must have finished. Its attempts stay, for the sake of usage.
absl::Status DeleteExperiment(Database& database, LogStore& logs, ExperimentId id);

}  // namespace drover::store
