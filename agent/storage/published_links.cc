#include "agent/storage/published_links.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <optional>

#include "agent/storage/shared_folders.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/checkpoint_location.h"

namespace drover::agent {
namespace {

bool IsLinkTo(const fs::path& link, const fs::path& target) {
  std::error_code error;
  return fs::read_symlink(link, error) == target && !error;
}

}  // namespace

absl::Status LinkCheckpoint(const v1::Start& start, const std::string& name) {
  const fs::path storage = start.checkpoint_storage().host_path();
  const fs::path target = fs::path(start.checkpoint_folder()) / name;
  const ScopedStorageUser storage_user(start);
  // In a sticky folder, Linux lets everyone follow a link only if it is the folder's owner's.
  std::optional<ScopedUser> folder_owner;
  if (struct stat info{}; geteuid() == 0 && !storage_user.acting() &&
                          stat(storage.c_str(), &info) == 0 && (info.st_mode & S_ISVTX) != 0 &&
                          info.st_uid != 0)
    folder_owner.emplace(Owner{info.st_uid, info.st_gid});
  if (symlink(target.c_str(), (storage / name).c_str()) == 0) return absl::OkStatus();
  if (errno != EEXIST) return ErrnoError("cannot create ", (storage / name).native());
  // A peer with the same folder, or an earlier report of the name, has made it.
  if (IsLinkTo(storage / name, target)) return absl::OkStatus();
  return Invalid((storage / name).native(), " is another checkpoint; give each a new UUID");
}

absl::Status UnlinkCheckpoint(const v1::CheckpointLocation& checkpoint) {
  if (IsAtTop(checkpoint) || !IsUuid(checkpoint.name())) return absl::OkStatus();
  const fs::path link = fs::path(checkpoint.host_path()) / checkpoint.name();
  struct stat info {};
  {
    const ScopedStorageUser storage_user(checkpoint);
    if (!IsLinkTo(link, PathInStorage(checkpoint)) || unlink(link.c_str()) == 0 || errno == ENOENT)
      return absl::OkStatus();
    const absl::Status refusal = ErrnoError("cannot delete ", link.native());
    if (geteuid() != 0 || lstat(link.c_str(), &info) != 0) return refusal;
  }
  // Where root is not trusted, only its owner may take a link out of a sticky folder.
  const ScopedUser link_owner({info.st_uid, info.st_gid});
  return unlink(link.c_str()) == 0 ? absl::OkStatus() : ErrnoError("cannot delete ", link.native());
}

absl::Status LinkEvents(const v1::Start& start, const std::string& cluster_id) {
  const auto& variables = start.container().environment();
  int64_t experiment = 0;
  if (const auto found = variables.find("DROVER_EXPERIMENT_ID");
      found == variables.end() || !absl::SimpleAtoi(found->second, &experiment) ||
      cluster_id.empty())
    return absl::OkStatus();
  const fs::path folder = EventLinksFolder(cluster_id, experiment, start.job_id());
  const fs::path own = start.checkpoint_folder();
  // Below the cluster's identifier, the package uses the same path in DROVER_CHECKPOINT_DIR.
  const fs::path target = (own / folder.lexically_relative(cluster_id)).lexically_relative(folder);
  ASSIGN_OR_RETURN(const Fd root,
                   Open(start.checkpoint_storage().host_path(), O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(const Fd parent, OpenFolderBeneath(root, folder, /*create=*/true));
  return symlinkat(target.c_str(), parent.get(), own.filename().c_str()) == 0 || errno == EEXIST
             ? absl::OkStatus()
             : ErrnoError("cannot create a link in ", folder.native());
}

}  // namespace drover::agent
