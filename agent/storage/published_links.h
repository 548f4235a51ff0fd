#pragma once

#include <absl/status/status.h>

#include <string>

#include "drover/v1/agent.pb.h"

// In storage that is a folder: symbolic links from where Determined's users look for a trial's
// files to where they are. The links are relative, so they hold wherever the storage is mounted.
namespace drover::agent {

// Links STORAGE/NAME to the attempt's checkpoint. Nothing that is there is ever replaced.
absl::Status LinkCheckpoint(const v1::Start& start, const std::string& name);
// Removes STORAGE/NAME if it is a link to this checkpoint.
absl::Status UnlinkCheckpoint(const v1::CheckpointLocation& checkpoint);

// Adds a link to the attempt's event files to its trial's EventLinksFolder.
absl::Status LinkEvents(const v1::Start& start, const std::string& cluster_id);

}  // namespace drover::agent
