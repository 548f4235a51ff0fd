#pragma once

#include <map>
#include <memory>
#include <string>

#include "agent/storage/object_store.h"

namespace drover::agent {

// A checkpoint in a bucket whose files are objects of their own, at NAME/PATH. An empty folder is
// an empty object whose key ends in a slash. What has no place there is below .drover/NAME/: who
// may write to the checkpoint, and its symbolic links.
class UnpackedCheckpoint {
 public:
  UnpackedCheckpoint(const v1::CheckpointLocation& location, absl::Duration timeout);

  // Reserves the name for `writer`. Fails if another writer has it, or if there are files that
  // nobody has claimed. Of two that ask at once, at most one succeeds.
  absl::Status Claim(const std::string& writer);
  // Uploads a folder's content. With `replaces`, all else in the checkpoint is deleted.
  absl::Status Upload(const Fd& folder, bool replaces);
  // Passes the entries to `sink`. NOT_FOUND if there are none.
  absl::Status Walk(TreeSink& sink);
  // Deletes the entries that `is_unwanted` returns true for.
  absl::Status RemoveIf(const std::function<bool(const TreeEntry&)>& is_unwanted);
  // Deletes all entries, and then frees the name.
  absl::Status Remove();

 private:
  struct Stored {
    TreeEntry entry;
    // Empty for a folder that only its content implies.
    std::string key;
  };

  // Whether the files under the name are those of the attempts that the location names. An agent of
  // release 0.1.0 reports a name without claiming it, so they may be another checkpoint's.
  absl::StatusOr<bool> IsOwn();
  // Returns the entries by path, so that a folder comes before its content.
  absl::StatusOr<std::map<std::string, Stored>> List();
  absl::Status Download(const Stored& stored, const ByteSink& sink);

  const std::unique_ptr<ObjectStore> store_;
  const std::string files_;
  const std::string links_;
  const std::string writers_;
  // Empty for a checkpoint that was imported, or that is being uploaded.
  const std::vector<std::string> attempt_folders_;
};

}  // namespace drover::agent
