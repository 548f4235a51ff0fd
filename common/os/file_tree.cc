#include "common/os/file_tree.h"

#include <absl/strings/match.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {
namespace {

absl::Status SendContent(const Fd& file, const TreeEntry& entry, TreeSink& sink) {
  for (int64_t done = 0; done < entry.size;) {
    int64_t data = lseek(file.get(), done, SEEK_DATA);
    // The rest of the file is a hole, and the file has not shrunk.
    if (data < 0 && errno == ENXIO && lseek(file.get(), 0, SEEK_END) >= entry.size)
      data = entry.size;
    if (data > done) {
      data = std::min(data, entry.size);
      RETURN_IF_ERROR(sink.Skip(data - done));
      done = data;
      continue;
    }
    ASSIGN_OR_RETURN(const std::string piece,
                     ReadAt(file, done, std::min<size_t>(entry.size - done, limits::kChunkBytes)));
    if (piece.empty()) return absl::AbortedError(Quote(entry.path) + " shrank while it was read");
    RETURN_IF_ERROR(sink.Write(piece));
    done += std::ssize(piece);
  }
  return absl::OkStatus();
}

absl::Status WalkEntry(const Fd& folder, const std::string& name, std::string path,
                       TreeSink& sink) {
  if (path.size() >= PATH_MAX) return Invalid("the path ", Quote(path), " is too long");
  struct stat info {};
  if (fstatat(folder.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0)
    return errno == ENOENT ? absl::OkStatus() : ErrnoError("cannot read ", Quote(path));
  if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
    return absl::OkStatus();
  TreeEntry entry = {.path = std::move(path),
                     .mode = info.st_mode & (S_IFMT | 0777),
                     .size = S_ISREG(info.st_mode) ? info.st_size : 0,
                     .modified = absl::TimeFromTimespec(info.st_mtim),
                     .changed = absl::TimeFromTimespec(info.st_ctim),
                     .inode = info.st_ino};
  if (S_ISLNK(info.st_mode)) {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = readlinkat(folder.get(), name.c_str(), target.data(), target.size());
    if (size < 0) return ErrnoError("cannot read ", Quote(entry.path));
    entry.target.assign(target.data(), size);
    return sink.Add(entry).status();
  }
  ASSIGN_OR_RETURN(const bool wanted, sink.Add(entry));
  if (!wanted || (entry.is_file() && entry.size == 0)) return absl::OkStatus();
  // These flags keep the open safe even if the entry has been replaced by a link or a pipe since it
  // was examined.
  const absl::StatusOr<Fd> opened = OpenAt(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (absl::IsNotFound(opened.status()))
    return entry.is_folder()
               ? absl::OkStatus()
               : absl::AbortedError(Quote(entry.path) + " vanished while it was read");
  RETURN_IF_ERROR(opened.status());
  return entry.is_folder() ? WalkFolder(*opened, sink, entry.path + "/")
                           : SendContent(*opened, entry, sink);
}

}  // namespace

absl::Status TreeSink::Skip(int64_t bytes) {
  const std::string zeros(std::min<size_t>(bytes, limits::kChunkBytes), '\0');
  for (; bytes > 0; bytes -= std::ssize(zeros))
    RETURN_IF_ERROR(Write(absl::string_view(zeros).substr(0, bytes)));
  return absl::OkStatus();
}

absl::Status WalkFolder(const Fd& folder, TreeSink& sink, const std::string& prefix) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  for (const std::string& name : names)
    RETURN_IF_ERROR(WalkEntry(folder, name, prefix + name, sink));
  return absl::OkStatus();
}

absl::StatusOr<FolderSize> MeasureFolder(const Fd& folder) {
  struct stat info {};
  if (fstat(folder.get(), &info) != 0) return ErrnoError("cannot read a folder");
  FolderSize size = {.stamp = absl::ToUnixNanos(absl::TimeFromTimespec(info.st_ctim))};
  TreeFilter counter([&](const TreeEntry& entry) {
    size.bytes += std::min(entry.size, std::numeric_limits<int64_t>::max() - size.bytes);
    size.stamp = std::max(size.stamp, absl::ToUnixNanos(entry.changed));
    return entry.is_folder();
  });
  RETURN_IF_ERROR(WalkFolder(folder, counter));
  return size;
}

bool IsWithin(absl::string_view path, absl::string_view folder) {
  return folder.empty() || (absl::StartsWith(path, folder) &&
                            (path.size() == folder.size() || path[folder.size()] == '/'));
}

absl::Status FolderWriter::RemoveExisting(const TreeEntry& entry, const std::string& name) const {
  struct stat info {};
  if (fstatat(parent_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0 ||
      (entry.is_folder() && S_ISDIR(info.st_mode)))
    return absl::OkStatus();
  if (entry.is_folder() != S_ISDIR(info.st_mode) && !options_.changes_types)
    return absl::AlreadyExistsError(
        Quote(entry.path) + (entry.is_folder() ? " is there, and is no folder" : " is a folder"));
  return RemoveTree(parent_, name);
}

absl::StatusOr<bool> FolderWriter::Add(const TreeEntry& entry) {
  const fs::path path = entry.path;
  const std::string name = path.filename();
  if (!parent_.valid() || path.parent_path() != parent_path_) {
    parent_path_ = path.parent_path();
    ASSIGN_OR_RETURN(parent_, OpenFolderBeneath(folder_, parent_path_, true, options_.owner));
  }
  RETURN_IF_ERROR(RemoveExisting(entry, name));
  if (entry.is_folder()) {
    RETURN_IF_ERROR(OpenFolderBeneath(parent_, name, true, options_.owner).status());
    return true;
  }
  if (entry.is_file()) {
    ASSIGN_OR_RETURN(file_, OpenAt(parent_, name, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW,
                                   (entry.mode & 0777) | 0600));
  } else if (symlinkat(entry.target.c_str(), parent_.get(), name.c_str()) != 0) {
    return ErrnoError("cannot create ", Quote(entry.path));
  }
  if (const std::optional<Owner>& owner = options_.owner;
      owner &&
      fchownat(parent_.get(), name.c_str(), owner->uid, owner->gid, AT_SYMLINK_NOFOLLOW) != 0)
    return ErrnoError("cannot change the owner of ", Quote(entry.path));
  entry_ = entry;
  remaining_bytes_ = entry.size;
  if (entry.is_file() && remaining_bytes_ == 0) RETURN_IF_ERROR(CloseFile());
  return remaining_bytes_ > 0;
}

absl::Status FolderWriter::Write(absl::string_view data) {
  if (!WriteAll(file_.get(), data).ok()) return ErrnoError("cannot write ", Quote(entry_.path));
  remaining_bytes_ -= std::ssize(data);
  return remaining_bytes_ == 0 ? CloseFile() : absl::OkStatus();
}

absl::Status FolderWriter::Skip(int64_t bytes) {
  remaining_bytes_ -= bytes;
  const int64_t end = entry_.size - remaining_bytes_;
  if (ftruncate(file_.get(), end) != 0 || lseek(file_.get(), end, SEEK_SET) < 0)
    return ErrnoError("cannot write ", Quote(entry_.path));
  return remaining_bytes_ == 0 ? CloseFile() : absl::OkStatus();
}

absl::Status FolderWriter::CloseFile() {
  const timespec time = absl::ToTimespec(entry_.modified);
  if (options_.keeps_times) futimens(file_.get(), std::array{time, time}.data());
  // NFS may report a full disk only when the file is closed.
  if ((options_.syncs && fsync(file_.get()) != 0) || close(file_.Release()) != 0)
    return ErrnoError("cannot write ", Quote(entry_.path));
  return absl::OkStatus();
}

}  // namespace drover
