#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace drover {

namespace fs = std::filesystem;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  // Gives up ownership. The caller must close the descriptor.
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Owner {
  uid_t uid;
  gid_t gid;
};

// open(2) and openat(2), always with O_CLOEXEC.
absl::StatusOr<Fd> Open(const fs::path& path, int flags, mode_t mode = 0600);
absl::StatusOr<Fd> OpenAt(const Fd& folder, const fs::path& path, int flags, mode_t mode = 0600);

// Opens the folder `relative` under `root`, refusing "..", absolute paths and symbolic links on the
// way. With `create`, missing folders are created, and belong to `owner` if that is set.
absl::StatusOr<Fd> OpenFolderBeneath(const Fd& root, const fs::path& relative, bool create = false,
                                     std::optional<Owner> owner = std::nullopt);

// The names in a folder, sorted.
absl::StatusOr<std::vector<std::string>> ListFolder(const Fd& folder);

// Reads up to `size` bytes from `offset`, fewer only at the end of the file.
absl::StatusOr<std::string> ReadAt(const Fd& file, int64_t offset, size_t size);
absl::Status WriteAll(int fd, absl::string_view bytes);

// Reads a file or a pipe to its end. More than `limit` bytes is an error.
absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t limit = size_t{1} << 24);
// Like ReadFile, but strips leading and trailing white space.
absl::StatusOr<std::string> ReadTrimmed(const fs::path& path);

// Replaces a file so that a reader sees all of the old content or all of the new. Only with
// `sync` does that also hold after a power failure.
absl::Status ReplaceFile(const fs::path& path, absl::string_view content, bool sync = true);

// Sets the mode of `name` in `folder`. Fails if `name` is a symbolic link.
absl::Status ChangeMode(const Fd& folder, const std::string& name, mode_t mode);

absl::Status CreateFolders(const fs::path& path);

// Deletes `name` in `folder` recursively. Links are removed and never followed. A missing `name` is
// not an error.
absl::Status RemoveTree(const Fd& folder, const std::string& name);
absl::Status RemoveTree(const fs::path& path);

bool Exists(const fs::path& path);

// Returns a path under /proc that reopens the file, even if it has been renamed or deleted.
std::string PathOfFd(const Fd& fd);

// The folder that holds the running program.
fs::path ProgramFolder();

}  // namespace drover
