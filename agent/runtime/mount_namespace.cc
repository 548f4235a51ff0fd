#include "agent/runtime/mount_namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <future>

#include "common/base/status.h"

namespace drover::agent {
namespace {

std::string MountNamespaceOf(pid_t pid) { return absl::StrCat("/proc/", pid, "/ns/mnt"); }

}  // namespace

// A namespace belongs to a thread, so this and MountOver use one that ends afterwards.
bool CanUnshareMounts() {
  return std::async(std::launch::async, [] { return unshare(CLONE_NEWNS) == 0; }).get();
}

bool HaveSeparateMounts(pid_t a, pid_t b) {
  struct stat first {};
  struct stat second {};
  return stat(MountNamespaceOf(a).c_str(), &first) == 0 &&
         stat(MountNamespaceOf(b).c_str(), &second) == 0 && first.st_ino != second.st_ino;
}

absl::Status MountOver(pid_t pid, const fs::path& target, const Fd& folder) {
  // From open_tree(2) and move_mount(2), which the oldest headers that Drover is built with lack.
  constexpr int kOpenTree = 428;
  constexpr int kMoveMount = 429;
  constexpr int kCloneTree = 1;
  constexpr int kFromEmptyPath = 4;
  const Fd tree(static_cast<int>(
      syscall(kOpenTree, folder.get(), "", kCloneTree | AT_EMPTY_PATH | O_CLOEXEC)));
  if (!tree.valid()) return ErrnoError("cannot make a mount");
  ASSIGN_OR_RETURN(const Fd mounts, Open(MountNamespaceOf(pid), O_RDONLY));
  const auto enter_and_mount = [&] {
    if (unshare(CLONE_FS) != 0 || setns(mounts.get(), CLONE_NEWNS) != 0)
      return ErrnoError("cannot enter its mount namespace");
    // If the target is a mount itself, the new one must not propagate to the host, and a process
    // whose working directory is in it should not write there either.
    mount(nullptr, target.c_str(), nullptr, MS_PRIVATE, nullptr);
    mount(nullptr, target.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr);
    return syscall(kMoveMount, tree.get(), "", AT_FDCWD, target.c_str(), kFromEmptyPath) == 0
               ? absl::OkStatus()
               : ErrnoError("cannot mount over ", target.native());
  };
  return std::async(std::launch::async, enter_and_mount).get();
}

}  // namespace drover::agent
