#pragma once

#include <string>
#include <vector>

#include "common/os/file_tree.h"
#include "drover/v1/job.pb.h"

namespace drover::agent {

// Deletes what one of the globs covers from a checkpoint, or from any other folder or archive in
// storage. Then passes the entries that are left to `remaining`, which must not ask for content.
absl::Status Prune(const v1::CheckpointLocation& location, const std::vector<std::string>& globs,
                   TreeSink& remaining);

}  // namespace drover::agent
