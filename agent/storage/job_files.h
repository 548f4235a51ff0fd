#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/os/file_tree.h"
#include "drover/v1/agent.pb.h"

// Carries what a job writes in its working directory and in DROVER_OUTPUT_DIR from one attempt to
// the next. An attempt's saved files are a folder in storage, or an archive in a bucket, that
// contains "output" and "work". They never change once they have been reported to the master.
namespace drover::agent {

// Where the attempt's folder goes if its files could not be saved.
fs::path KeptFolder(const fs::path& state_dir, int64_t attempt);

// Whether DROVER_OUTPUT_DIR is on shared storage, and not in the attempt's folder.
bool HasOutputInPlace(const v1::Start& start);
// The path of DROVER_OUTPUT_DIR, relative to the shared storage.
fs::path OutputInStorage(const v1::Start& start);
fs::path OutputOnHost(const v1::Start& start, const fs::path& attempt_folder);

// Passes the entries of an attempt's saved files to `sink`. NOT_FOUND if they do not exist.
absl::Status WalkSavedFiles(const v1::CheckpointLocation& location, absl::Duration timeout,
                            TreeSink& sink);

struct AttemptFiles {
  // Makes the output folder, and lays the files of earlier attempts over the context in `work`.
  absl::Status Restore(const Fd& work) const;

  // Saves the task's files, once it has ended. If they cannot be saved, the result has a `kept_at`.
  // With `trusted`, they replace the saved files that this attempt was restored from.
  v1::Remains Save(bool trusted) const;

  const v1::Start& start;
  // Empty in a Kubernetes pod, whose folders are deleted with the pod.
  fs::path state_dir;
  const fs::path& folder;
  // Who the task runs as, if that is not the agent's own user.
  std::optional<Owner> user;
  // Adds a line to the task's log.
  std::function<void(const std::string&)> log_to_task;
};

// An attempt leaves an empty file in the shared output folder for each given-up attempt that it
// replaces. Storage carries this news to a node that the master cannot reach. The file's name is
// this prefix and that attempt's identifier.
inline constexpr char kReplacedMark[] = ".drover-replaced-";

// Returns whether there is such a mark for this attempt, and removes it.
bool TakeReplacedMark(const v1::Start& start);

// Removes the job's output folder from shared storage if it is empty.
void RemoveEmptyOutputFolder(const v1::Start& start);

}  // namespace drover::agent
