#pragma once

#include <optional>
#include <string>

#include "common/archive.h"
#include "drover/v1/agent.pb.h"

// Checkpoints on a file system that the agents share, or in a bucket. Below the storage's own path
// no link is ever followed, so a task cannot point any of this at other files.
namespace drover::agent {

// Gives each bucket a host_path within the attempt's folder, for the task to use.
v1::Start WithLocalCopies(v1::Start start, const fs::path& attempt_folder);

// Makes the attempt's own folder, and fetches the checkpoint to resume from or checks that it is
// there.
absl::Status PrepareCheckpoints(const v1::Start& start, std::optional<Owner> owner);
// Removes the attempt's folder if it is empty.
void TidyCheckpoints(const v1::Start& start);

// Whether the attempt has written a folder of this name.
absl::Status CheckCheckpoint(const v1::Start& start, const std::string& name);

// For a bucket: sends the folder of this name, and then removes the local copy of `previous`.
absl::Status UploadCheckpoint(const v1::Start& start, const std::string& name,
                              const std::string& previous);

absl::Status PackCheckpoint(const v1::CheckpointLocation& checkpoint, const ByteSink& sink);
// The same for a folder's files that have changed lately. A missing folder gives nothing.
absl::Status PackRecent(const v1::CheckpointLocation& location, absl::Duration within,
                        const ByteSink& sink);
// One that is already gone is no error.
absl::Status RemoveCheckpoint(const v1::CheckpointLocation& checkpoint);

// Whether all of these are in the attempt's own folder.
absl::Status CheckFiles(const v1::Start& start,
                        const google::protobuf::RepeatedPtrField<std::string>& paths);

}  // namespace drover::agent
