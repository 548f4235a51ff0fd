#pragma once

#include <optional>
#include <string>

#include "common/os/accounts.h"
#include "common/os/file.h"
#include "drover/v1/agent.pb.h"

// Folders on a file system that the agents share. Below the storage's own path no link is ever
// followed, so a task cannot point any of this at other files.
namespace drover::agent {

// Shared storage may deny root access, as NFS with root_squash does. If root may not use `folder`,
// the calling thread acts as `user`, or else as the folder's owner, for this object's lifetime.
class ScopedStorageUser {
 public:
  ScopedStorageUser(const fs::path& storage, const fs::path& folder,
                    const std::optional<v1::UnixUser>& user);
  // For the attempt's checkpoint folder.
  explicit ScopedStorageUser(const v1::Start& start);
  explicit ScopedStorageUser(const v1::CheckpointLocation& location);

  bool acting() const { return acting_.has_value(); }

 private:
  std::optional<ScopedUser> acting_;
};

inline fs::path PathInStorage(const v1::CheckpointLocation& location) {
  return fs::path(location.folder()) / location.name();
}

// Returns who owns a task's folders in storage. `other_user` is the task's user, if that is not the
// agent's.
std::optional<Owner> OwnerInStorage(const v1::Start& start, std::optional<Owner> other_user);

absl::StatusOr<Fd> OpenInStorage(const std::string& storage, const fs::path& folder);
absl::Status CreateOwnFolder(const fs::path& storage, const fs::path& folder,
                             std::optional<Owner> owner);
void RemoveIfEmpty(const std::string& storage, const fs::path& folder);

}  // namespace drover::agent
