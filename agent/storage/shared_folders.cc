#include "agent/storage/shared_folders.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/model/pod.h"

namespace drover::agent {
namespace {

constexpr mode_t kSharedFolderMode = 01777;

std::optional<Owner> AsOwner(const std::optional<v1::UnixUser>& user) {
  return user ? std::optional(Owner{user->uid(), user->gid()}) : std::nullopt;
}

// Whether files that this process makes in the folder are its own.
bool OwnsCreatedFiles(const Fd& folder) {
  struct stat info {};
  if (fstat(folder.get(), &info) == 0 && info.st_uid == geteuid() &&
      faccessat(folder.get(), ".", W_OK, 0) == 0)
    return true;
  const std::string name = ".probe-" + RandomHex(8);
  const absl::StatusOr<Fd> probe = OpenAt(folder, name, O_WRONLY | O_CREAT | O_EXCL);
  const bool is_owner = probe.ok() && fstat(probe->get(), &info) == 0 && info.st_uid == geteuid();
  unlinkat(folder.get(), name.c_str(), 0);
  return is_owner;
}

// Creates and opens the cluster's folder, which holds the folders of its attempts.
absl::StatusOr<Fd> MakeParent(const fs::path& storage, const fs::path& folder) {
  RETURN_IF_ERROR(CreateFolders(storage));
  ASSIGN_OR_RETURN(const Fd root, Open(storage, O_RDONLY | O_DIRECTORY));
  return OpenFolderBeneath(root, folder.parent_path(), /*create=*/true);
}

// Each user makes their own folder, so the parent is open to all as /tmp is. The storage's own
// permissions decide who gets that far.
absl::Status CreateAsUser(const fs::path& storage, const fs::path& folder, Owner user) {
  const ScopedUser acting(user);
  ASSIGN_OR_RETURN(const Fd parent, MakeParent(storage, folder));
  fchmod(parent.get(), kSharedFolderMode);
  ASSIGN_OR_RETURN(const Fd task_folder,
                   OpenFolderBeneath(parent, folder.filename(), /*create=*/true));
  // This fails for a folder that another user has put there.
  return fchmod(task_folder.get(), 0750) == 0 ? absl::OkStatus()
                                              : ErrnoError("cannot use ", folder.native());
}

}  // namespace

ScopedStorageUser::ScopedStorageUser(const fs::path& storage, const fs::path& folder,
                                     const std::optional<v1::UnixUser>& user) {
  const fs::path path = storage / folder;
  if (geteuid() != 0 || access(path.c_str(), R_OK | W_OK | X_OK) == 0 ||
      (errno != EACCES && errno != EPERM))
    return;
  std::optional<Owner> owner = AsOwner(user);
  if (struct stat info{}; !owner && lstat(path.c_str(), &info) == 0)
    owner = {info.st_uid, info.st_gid};
  if (owner) acting_.emplace(*owner);
}

ScopedStorageUser::ScopedStorageUser(const v1::Start& start)
    : ScopedStorageUser(start.checkpoint_storage().host_path(), start.checkpoint_folder(),
                        UserOf(start.container())) {}

ScopedStorageUser::ScopedStorageUser(const v1::CheckpointLocation& location)
    : ScopedStorageUser(location.host_path(), PathInStorage(location),
                        location.has_user() ? std::optional(location.user()) : std::nullopt) {}

std::optional<Owner> OwnerInStorage(const v1::Start& start, std::optional<Owner> other_user) {
  const std::optional<v1::UnixUser> user = UserOf(start.container());
  return start.has_pod() && user ? AsOwner(user) : other_user;
}

absl::StatusOr<Fd> OpenInStorage(const std::string& storage, const fs::path& folder) {
  ASSIGN_OR_RETURN(const Fd root, Open(storage, O_RDONLY | O_DIRECTORY));
  return OpenFolderBeneath(root, folder);
}

absl::Status CreateOwnFolder(const fs::path& storage, const fs::path& folder,
                             std::optional<Owner> owner) {
  const absl::StatusOr<Fd> parent = MakeParent(storage, folder);
  if (owner && geteuid() == 0 && (!parent.ok() || !OwnsCreatedFiles(*parent))) {
    // The parent may belong to the user that root is mapped to, in which case root can change its
    // mode.
    if (parent.ok()) fchmod(parent->get(), kSharedFolderMode);
    const absl::Status created = CreateAsUser(storage, folder, *owner);
    if (created.ok()) return created;
    return Invalid("checkpoint_storage: neither root nor the user ", owner->uid, " can write to ",
                   storage.native(), " (", created.message(), ")");
  }
  RETURN_IF_ERROR(parent.status());
  // Only the last folder of the path belongs to the task, so the task cannot rename or replace any
  // of them.
  ASSIGN_OR_RETURN(const Fd task_folder,
                   OpenFolderBeneath(*parent, folder.filename(), /*create=*/true, owner));
  if (owner) fchmod(task_folder.get(), 0750);
  return absl::OkStatus();
}

void RemoveIfEmpty(const std::string& storage, const fs::path& folder) {
  if (const absl::StatusOr<Fd> parent = OpenInStorage(storage, folder.parent_path()); parent.ok()) {
    unlinkat(parent->get(), folder.filename().c_str(), AT_REMOVEDIR);
  }
}

}  // namespace drover::agent
