#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <sys/stat.h>

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "common/os/file.h"

// Trees of files, folders and symbolic links, as streams of entries. Nothing here follows a link,
// or holds more than a piece of a file in memory.
namespace drover {

using ByteSink = std::function<absl::Status(absl::string_view)>;
// Returns the next piece, which stays valid until the next call, or an empty one at the end.
using ByteSource = std::function<absl::StatusOr<absl::string_view>()>;

struct TreeEntry {
  bool is_folder() const { return S_ISDIR(mode); }
  bool is_file() const { return S_ISREG(mode); }

  // Relative, and without "." and "..".
  std::string path;
  // The type and the permissions.
  mode_t mode = 0;
  // Zero unless it is a file.
  int64_t size = 0;
  absl::Time modified;
  // The target of a symbolic link.
  std::string target;
  // These two are set only for entries read from a folder on disk.
  absl::Time changed;
  uint64_t inode = 0;
};

// Receives a tree's entries. A folder comes before its content.
class TreeSink {
 public:
  virtual ~TreeSink() = default;

  // Returns whether the sink wants the entry's content. If so, all of a file's content follows
  // through Write. When the source is an archive, a folder's entries follow even if they are not
  // wanted.
  virtual absl::StatusOr<bool> Add(const TreeEntry& entry) = 0;
  virtual absl::Status Write(absl::string_view /*data*/) { return absl::OkStatus(); }
  // Like Write, for a hole in a sparse file. By default it writes zeros.
  virtual absl::Status Skip(int64_t bytes);
};

// Calls a function for each entry, which may add it to `next`, changed or not. File content is
// forwarded to `next`.
class TreeFilter : public TreeSink {
 public:
  using Handler = std::function<absl::StatusOr<bool>(const TreeEntry&)>;

  explicit TreeFilter(Handler handler, TreeSink* next = nullptr)
      : handler_(std::move(handler)), next_(next) {}

  absl::StatusOr<bool> Add(const TreeEntry& entry) override { return handler_(entry); }
  absl::Status Write(absl::string_view data) override { return next_->Write(data); }
  absl::Status Skip(int64_t bytes) override { return next_->Skip(bytes); }

 private:
  Handler handler_;
  TreeSink* next_;
};

// Adds a folder's entries to `sink` in sorted order, with `prefix` before each path. Sockets,
// pipes, devices and entries that vanish meanwhile are left out.
absl::Status WalkFolder(const Fd& folder, TreeSink& sink, const std::string& prefix = "");

struct FolderSize {
  int64_t bytes = 0;
  // The latest ctime of the folder or anything in it, in Unix nanoseconds.
  int64_t stamp = 0;
};
absl::StatusOr<FolderSize> MeasureFolder(const Fd& folder);

// Whether `path` is `folder` or below it. Everything is below the empty path.
bool IsWithin(absl::string_view path, absl::string_view folder);

// Creates the entries in a folder. An entry replaces an existing file or link with the same path.
class FolderWriter : public TreeSink {
 public:
  struct Options {
    std::optional<Owner> owner;
    // Whether a folder may replace a file or a link, and the other way round.
    bool changes_types = false;
    bool keeps_times = false;
    // Whether each file is synced to disk before the next begins.
    bool syncs = false;
  };

  FolderWriter(const Fd& folder, Options options) : folder_(folder), options_(options) {}

  absl::StatusOr<bool> Add(const TreeEntry& entry) override;
  absl::Status Write(absl::string_view data) override;
  absl::Status Skip(int64_t bytes) override;

 private:
  absl::Status RemoveExisting(const TreeEntry& entry, const std::string& name) const;
  absl::Status CloseFile();

  const Fd& folder_;
  const Options options_;
  fs::path parent_path_;
  Fd parent_;
  TreeEntry entry_;
  Fd file_;
  int64_t remaining_bytes_ = 0;
};

}  // namespace drover
