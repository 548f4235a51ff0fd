#include "common/os/file.h"

#include <absl/strings/ascii.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover {
namespace {

constexpr int kFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

// Opens a folder in order to empty it. Tasks leave read-only folders behind, such as caches, so any
// user but root must first make the folder writable. setfsuid(-1) only reads this thread's
// file-system user.
absl::StatusOr<Fd> OpenForRemoval(const Fd& parent, const std::string& name) {
  if (setfsuid(-1) != 0) ChangeMode(parent, name, 0700).IgnoreError();
  return OpenAt(parent, name, kFolderFlags);
}

// Unlinks what it can in `folder`, and moves each subfolder up into `top`. That bounds the open
// descriptors and the stack, however deep the tree is.
absl::Status Flatten(const Fd& folder, const Fd& top, std::vector<std::string>& pending) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(folder));
  for (const std::string& name : names) {
    if (unlinkat(folder.get(), name.c_str(), 0) == 0 || errno == ENOENT) continue;
    if (errno != EISDIR) return ErrnoError("cannot delete ", Quote(name));
    if (&folder == &top) {
      pending.push_back(name);
      continue;
    }
    ASSIGN_OR_RETURN(const Fd child, OpenForRemoval(folder, name));
    struct stat info {};
    fstat(child.get(), &info);
    pending.push_back(absl::StrCat(".removing-", info.st_ino));
    if (renameat(folder.get(), name.c_str(), top.get(), pending.back().c_str()) != 0) {
      return ErrnoError("cannot delete ", Quote(name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Fd::~Fd() {
  if (valid()) close(fd_);
}

absl::StatusOr<Fd> Open(const fs::path& path, int flags, mode_t mode) {
  return OpenAt(Fd(AT_FDCWD), path, flags, mode);
}

absl::StatusOr<Fd> OpenAt(const Fd& folder, const fs::path& path, int flags, mode_t mode) {
  Fd file(openat(folder.get(), path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.valid()) return ErrnoError("cannot open ", path.native());
  return file;
}

absl::StatusOr<Fd> OpenFolderBeneath(const Fd& root, const fs::path& relative, bool create,
                                     std::optional<Owner> owner) {
  ASSIGN_OR_RETURN(Fd folder, OpenAt(root, ".", kFolderFlags));
  for (const fs::path& part : relative) {
    if (part == ".." || part == "/") return Invalid(Quote(relative.native()), " leaves its folder");
    if (part.empty()) continue;
    const bool made = create && mkdirat(folder.get(), part.c_str(), 0755) == 0;
    if (create && !made && errno != EEXIST) return ErrnoError("cannot create ", relative.native());
    ASSIGN_OR_RETURN(folder, OpenAt(folder, part, kFolderFlags));
    if (made && owner && fchown(folder.get(), owner->uid, owner->gid) != 0) {
      return ErrnoError("cannot change the owner of ", relative.native());
    }
  }
  return folder;
}

absl::StatusOr<std::vector<std::string>> ListFolder(const Fd& folder) {
  const auto closer = [](DIR* open) { closedir(open); };
  const std::unique_ptr<DIR, decltype(closer)> stream(
      fdopendir(openat(folder.get(), ".", O_RDONLY | O_CLOEXEC)));
  if (!stream) return ErrnoError("cannot list a folder");
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    const absl::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<std::string> ReadAt(const Fd& file, int64_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(file.get(), &bytes[done], size - done, offset + static_cast<int64_t>(done)));
    if (got < 0) return ErrnoError("cannot read");
    if (got == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

absl::Status WriteAll(int fd, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written < 0) return ErrnoError("cannot write");
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t limit) {
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_RDONLY));
  std::string content;
  std::array<char, 16384> buffer;
  while (content.size() <= limit) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
    if (got < 0) return ErrnoError("cannot read ", path.native());
    if (got == 0) return content;
    content.append(buffer.data(), got);
  }
  return Invalid(path.native(), ": larger than the limit of ",
                 FormatBytes(static_cast<int64_t>(limit)));
}

absl::StatusOr<std::string> ReadTrimmed(const fs::path& path) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  absl::StripAsciiWhitespace(&text);
  return text;
}

absl::Status ReplaceFile(const fs::path& path, absl::string_view content, bool sync) {
  const fs::path temporary = path.native() + ".new";
  unlink(temporary.c_str());
  ASSIGN_OR_RETURN(const Fd file, Open(temporary, O_WRONLY | O_CREAT | O_EXCL));
  if (!WriteAll(file.get(), content).ok() || (sync && fdatasync(file.get()) != 0) ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    return ErrnoError("cannot write ", path.native());
  }
  return absl::OkStatus();
}

// Goes through a descriptor, because fchmodat supports AT_SYMLINK_NOFOLLOW only from glibc 2.32.
absl::Status ChangeMode(const Fd& folder, const std::string& name, mode_t mode) {
  ASSIGN_OR_RETURN(const Fd file, OpenAt(folder, name, O_PATH | O_NOFOLLOW));
  if (struct stat info{}; fstat(file.get(), &info) != 0 || S_ISLNK(info.st_mode))
    return Invalid(Quote(name), " is a link");
  return chmod(PathOfFd(file).c_str(), mode) == 0 ? absl::OkStatus()
                                                  : ErrnoError("cannot change ", Quote(name));
}

absl::Status CreateFolders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot create ", path.native()));
}

absl::Status RemoveTree(const Fd& folder, const std::string& name) {
  if (unlinkat(folder.get(), name.c_str(), 0) == 0 || errno == ENOENT) return absl::OkStatus();
  if (errno != EISDIR) return ErrnoError("cannot delete ", Quote(name));
  ASSIGN_OR_RETURN(const Fd top, OpenForRemoval(folder, name));
  std::vector<std::string> pending;
  RETURN_IF_ERROR(Flatten(top, top, pending));
  while (!pending.empty()) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    if (unlinkat(top.get(), next.c_str(), AT_REMOVEDIR) == 0) continue;
    ASSIGN_OR_RETURN(const Fd child, OpenForRemoval(top, next));
    RETURN_IF_ERROR(Flatten(child, top, pending));
    if (unlinkat(top.get(), next.c_str(), AT_REMOVEDIR) != 0) break;
  }
  if (unlinkat(folder.get(), name.c_str(), AT_REMOVEDIR) != 0) {
    return ErrnoError("cannot delete ", Quote(name));
  }
  return absl::OkStatus();
}

absl::Status RemoveTree(const fs::path& path) { return RemoveTree(Fd(AT_FDCWD), path.native()); }

bool Exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

std::string PathOfFd(const Fd& fd) { return absl::StrCat("/proc/self/fd/", fd.get()); }

fs::path ProgramFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace drover
