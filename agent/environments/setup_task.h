#pragma once

#include <functional>

#include "agent/runtime/runtime.h"
#include "common/os/file_tree.h"

namespace drover::agent {

// Runs a job's setup as a task of its own: with the job's image, user, mounts and variables, in a
// copy of its context, and without GPUs. Its output goes to the job's log.
class SetupTask {
 public:
  using UnpackContext = std::function<absl::Status(const Fd& target)>;

  // Keeps everything in `folder`. If an earlier agent began the task there, this one takes it over.
  static absl::StatusOr<std::unique_ptr<SetupTask>> Open(const Task& parent, const fs::path& folder,
                                                         const UnpackContext& unpack);

  // Returns an error unless it succeeds. That is ABORTED if the node is at fault.
  absl::Status Run(Runtime& runtime);

  const Task& task() const { return task_; }

  // Where in `folder` the result is that the job finds at DROVER_ENVIRONMENT.
  static fs::path EnvironmentIn(const fs::path& folder) { return folder / "environment"; }
  // Returns a digest of those files of `context` that the setup in `folder` has read or written in
  // its own.
  static std::string DigestOfUsedFiles(const fs::path& folder, const Fd& context);
  // Adds what the setup in `folder` has written to its working directory to `sink`.
  static absl::Status WalkWrittenFiles(const fs::path& folder, TreeSink& sink);

 private:
  SetupTask(const Task& parent, std::unique_ptr<AttemptFolder> folder);

  const Task& parent_;
  const std::unique_ptr<AttemptFolder> folder_;
  const Task task_;
};

}  // namespace drover::agent
