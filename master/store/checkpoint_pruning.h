#pragma once

#include <string>

#include "drover/v1/experiment.pb.h"
#include "master/store/database.h"

// For deleting some of a checkpoint's files.
namespace drover::store {

// Returns FAILED_PRECONDITION if the checkpoint is pinned, or is needed by a model or an
// experiment.
absl::Status CheckCheckpointNotHeld(Database& database, const std::string& id);

// Stores the checkpoint's new size and its mark, unless a task has since reported its name again.
absl::Status RecordPruning(Database& database, v1::Checkpoint checkpoint);

}  // namespace drover::store
