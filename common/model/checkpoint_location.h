#pragma once

#include <absl/strings/str_cat.h>

#include <string>

#include "common/base/text.h"
#include "drover/v1/job.pb.h"

// Where Determined keeps a trial's files, and so where its users look for them.
namespace drover {

// Whether the checkpoint is directly in its storage, and not in a folder of its attempt's.
inline bool IsAtTop(const v1::CheckpointLocation& location) {
  return location.folder().empty() || location.folder() == ".";
}

// Whether a task that resumes from the checkpoint gets it mounted by itself. Otherwise the folder
// around it is mounted, which here would be the whole storage.
inline bool IsMountedAlone(const v1::CheckpointLocation& location) {
  return !location.has_bucket() && IsAtTop(location);
}

// False for the checkpoint of an unmanaged trial, whose files only its own script knows.
inline bool IsInStorage(const v1::CheckpointLocation& location) {
  return location.has_bucket() || !location.host_path().empty();
}

// Whether a checkpoint of this name is made readable at the top of the storage. `work` is a JobSpec
// or a Start.
template <typename Work>
bool IsPublished(const Work& work, const std::string& name) {
  return work.publish_checkpoints() && IsUuid(name);
}

// These two hold links to the event files of an experiment, and of one of its trials.
inline std::string EventLinksFolder(const std::string& cluster_id, int64_t experiment) {
  return absl::StrCat(cluster_id, "/tensorboard/experiment/", experiment);
}
inline std::string EventLinksFolder(const std::string& cluster_id, int64_t experiment,
                                    int64_t trial) {
  return absl::StrCat(EventLinksFolder(cluster_id, experiment), "/trial/", trial);
}

}  // namespace drover
