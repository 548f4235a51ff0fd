#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/os/archive.h"
#include "drover/v1/agent.pb.h"

// Checkpoints on a file system that the agents share, or in a bucket.
namespace drover::agent {

// Returns `start` with a `host_path` inside the attempt's folder for each bucket. The task reads
// and writes these local copies.
v1::Start WithLocalCopies(v1::Start start, const fs::path& attempt_folder);

// Creates the attempt's checkpoint folder, and downloads the checkpoint to resume from or checks
// that it exists.
absl::Status PrepareCheckpoints(const v1::Start& start, std::optional<Owner> owner);
// Removes the attempt's checkpoint folder if it is empty.
void RemoveEmptyCheckpointFolder(const v1::Start& start);

// Returns a checkpoint's size and stamp. NOT_FOUND unless the attempt has written a folder of this
// name.
absl::StatusOr<FolderSize> MeasureCheckpoint(const v1::Start& start, const std::string& name);

// For a bucket, once the task has ended: returns the folders that have not been uploaded and may be
// shards of a peer's checkpoint.
std::vector<std::string> UnsentShards(const v1::Start& start, bool succeeded);

// Once a task with peers has been cut short: returns the stamps of the checkpoints that were being
// written to shortly before `end`. Only a run's first few are of interest.
std::map<std::string, int64_t> UnsettledCheckpoints(const v1::Start& start, absl::Time end);

// For a bucket, once the task has ended: moves whatever will never be uploaded from the checkpoint
// folder to the output folder. `pending` holds the reported names that may still be uploaded.
absl::Status KeepUnreported(const v1::Start& start, const fs::path& attempt_folder,
                            const std::set<std::string>& pending, bool succeeded);

// For a bucket: uploads the folder of this name, and then removes the local copy of `previous`
// unless it has changed since its upload.
absl::StatusOr<FolderSize> UploadCheckpoint(const v1::Start& start, const std::string& name,
                                            const std::string& previous);

// Opens a checkpoint in a folder. The caller needs a ScopedStorageUser.
absl::StatusOr<Fd> OpenCheckpoint(const v1::CheckpointLocation& checkpoint);
// For a bucket: returns the location of each shard's archive, the first rank's first. A checkpoint
// that is `unpacked` has them only if an agent of an older release has uploaded it.
std::vector<v1::CheckpointLocation> ArchivesOf(const v1::CheckpointLocation& checkpoint);
// Passes a checkpoint's entries to `sink`. An unreachable bucket is retried for `timeout`.
absl::Status WalkCheckpoint(const v1::CheckpointLocation& checkpoint, absl::Duration timeout,
                            TreeSink& sink);
// Writes a checkpoint to `sink` as a tar archive.
absl::Status PackCheckpoint(const v1::CheckpointLocation& checkpoint, const ByteSink& sink);
// Like PackCheckpoint, for only the files that were modified `within` this time. A missing folder
// gives no data.
absl::Status PackRecent(const v1::CheckpointLocation& location, absl::Duration within,
                        const ByteSink& sink);
// Deletes a checkpoint, or any other folder or object. One that is already gone is no error. With a
// `stamp`, a folder that has changed since is ABORTED.
absl::Status RemoveFromStorage(const v1::CheckpointLocation& checkpoint,
                               std::optional<int64_t> stamp);

// Fails unless every path exists in the attempt's checkpoint folder. Nothing is checked if peers
// may hold shards of the checkpoint.
absl::Status CheckFiles(const v1::Start& start,
                        const google::protobuf::RepeatedPtrField<std::string>& paths);

}  // namespace drover::agent
