#pragma once

#include <string>
#include <vector>

#include "common/os/file_tree.h"
#include "drover/v1/agent.pb.h"

// Finds the files in an attempt's folder that its task has created or changed. Paths begin with
// "output/" or "work/", which are two folders inside the attempt's folder.
namespace drover::agent {

// Whether the last part of this path is the usual name of a cache.
bool HasCacheName(const fs::path& path);

// Records which files exist before the task starts.
class BaselineRecorder {
 public:
  // `work` is the working directory, which may still have a temporary name.
  BaselineRecorder(const fs::path& attempt_folder, const Fd& work)
      : folder_(attempt_folder), work_(work) {}

  // Nothing at or below this path ever counts as changed.
  void Exclude(const fs::path& path);
  // Records all current entries as coming from the context or from other tasks.
  absl::Status RecordInherited();
  // Records all entries added since RecordInherited as coming from these earlier attempts of the
  // same task.
  absl::Status RecordOwn(const std::vector<int64_t>& attempts);
  absl::Status Write() const;

 private:
  const fs::path& folder_;
  const Fd& work_;
  v1::FileBaseline baseline_;
};

class FileChanges {
 public:
  static absl::StatusOr<FileChanges> Open(const fs::path& attempt_folder);

  // Passes the task's own entries, from this attempt or an earlier one, to `sink` with their parent
  // folders. Caches and virtual environments are left out. Returns whether any entry was added,
  // changed or removed. An unreadable entry is an error, unless `unreadable` is given: then it is
  // counted there and left out.
  absl::StatusOr<bool> Walk(TreeSink& sink, int* unreadable = nullptr) const;

  const google::protobuf::RepeatedField<int64_t>& restored() const { return baseline_.restored(); }

 private:
  FileChanges() = default;

  // Invalid if the folder does not exist. Both are kept open so that a thread can still walk them
  // after it has switched to another user.
  Fd output_;
  Fd work_;
  v1::FileBaseline baseline_;
};

}  // namespace drover::agent
