#pragma once

#include <string>

#include "common/base/ids.h"
#include "master/store/database.h"

// Gives finished work, and all else that is stored under a name, to another name. Each function
// must run in a transaction, with Engine::LockFinishedWork held. It returns FAILED_PRECONDITION if
// any of the work is live, since the core would write the old name again.
namespace drover::store {

absl::Status RenameOwner(Database& database, const std::string& from, const std::string& to);
absl::Status RenameWorkspace(Database& database, const std::string& from, const std::string& to);
absl::Status MoveExperiment(Database& database, ExperimentId id, const std::string& workspace);

// Moves the workspace's note whose key ends in "project-notes/" and the project's number.
absl::Status MoveProjectNotes(Database& database, int64_t project, const std::string& from,
                              const std::string& to);

}  // namespace drover::store
