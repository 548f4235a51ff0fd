#pragma once

#include <absl/container/flat_hash_map.h>

#include "common/os/file_tree.h"
#include "master/auth/rights.h"
#include "master/backends/agents/command_dispatcher.h"

namespace drover::service {

// One location that holds some of a job's files.
struct FileSource {
  std::string agent;
  int rank = -1;
  int64_t attempt = 0;
  // Whether this is the folder of a running attempt.
  bool live = false;
  v1::StorageRequest request;
};

// Presents the files that a job has written as one tree. They are in several locations, which are
// read through agents. Not thread-safe.
class JobTree {
 public:
  static absl::StatusOr<JobTree> Open(store::Database& database,
                                      const backends::CommandDispatcher& dispatcher,
                                      const std::string& cluster_id, const auth::Caller& caller,
                                      const std::string& reference, const std::string& path);

  const std::string& path() const { return path_; }
  // One warning for each source that Walk could not reach.
  const std::vector<std::string>& warnings() const { return warnings_; }

  void KeepOnlyEventFiles(const google::protobuf::Duration& changed_within);

  // Adds the entries at and below path() to `sink`. An entry whose path an earlier source has used
  // gets a suffix, such as "~rank-1".
  absl::Status Walk(bool shallow, bool with_content, TreeSink& sink);

 private:
  // Describes the entry that has used a path, so that a later entry with the same path can be
  // renamed.
  struct PathUse {
    bool is_folder;
    bool output;
    int rank;
  };

  JobTree(const backends::CommandDispatcher& dispatcher, std::string name,
          std::vector<FileSource> sources)
      : dispatcher_(dispatcher), name_(std::move(name)), sources_(std::move(sources)) {}

  absl::Status Read(FileSource& source, TreeSink& sink);

  absl::Status AddPiece(const FileSource& source, const v1::FilePieces::Piece& piece,
                        TreeSink& sink);

  const backends::CommandDispatcher& dispatcher_;
  std::string name_;
  std::vector<FileSource> sources_;
  std::string path_;
  v1::FilesRequest files_request_;
  // Keyed by the hash of the path.
  absl::flat_hash_map<size_t, PathUse> used_paths_;
  // The old and new paths of the last folder that was renamed because a file had its path.
  std::pair<std::string, std::string> renamed_;
  bool content_wanted_ = false;
  bool found_ = false;
  std::vector<std::string> warnings_;
};

// Returns where an agent finds the same files by itself.
absl::StatusOr<v1::LocateInputResponse> LocateFiles(store::Database& database,
                                                    const std::string& cluster_id,
                                                    const v1::Input& input,
                                                    const v1::GetJobResponse& consumer);

}  // namespace drover::service
