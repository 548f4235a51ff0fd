#include "agent/storage/checkpoints.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "agent/storage/object_store.h"
#include "agent/storage/published_links.h"
#include "agent/storage/shared_folders.h"
#include "agent/storage/unpacked_checkpoint.h"
#include "common/base/digest.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/model/checkpoint_location.h"
#include "common/model/pod.h"
#include "common/model/storage_layout.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

// If several shards have the same path, the first shard's entry is used.
absl::Status WalkArchives(const v1::CheckpointLocation& checkpoint, absl::Duration timeout,
                          TreeSink& sink) {
  absl::flat_hash_set<std::string> paths;
  TreeFilter deduplicate(
      [&](const TreeEntry& entry) {
        return paths.insert(entry.path).second ? sink.Add(entry) : false;
      },
      &sink);
  const auto store = ObjectStore::Open(checkpoint.bucket(), timeout);
  for (const v1::CheckpointLocation& archive : ArchivesOf(checkpoint))
    RETURN_IF_ERROR(store->Walk(ArchiveKey(archive), deduplicate));
  return absl::OkStatus();
}

// With a `stamp`, the folder is renamed before its contents are deleted, in case a task is about to
// use the name again.
absl::Status RemoveUnlessChanged(const Fd& parent, const std::string& name,
                                 std::optional<int64_t> stamp) {
  const std::string temporary_name = ".deleting-" + Sha256(name).substr(0, 16);
  RETURN_IF_ERROR(RemoveTree(parent, temporary_name));
  const absl::StatusOr<Fd> folder = OpenFolderBeneath(parent, name);
  if (!stamp || !folder.ok()) return RemoveTree(parent, name);
  ASSIGN_OR_RETURN(const FolderSize size, MeasureFolder(*folder));
  if (size.stamp > *stamp) return absl::AbortedError("its task is writing to it again");
  if (renameat(parent.get(), name.c_str(), parent.get(), temporary_name.c_str()) != 0)
    return ErrnoError("cannot delete ", Quote(name));
  return RemoveTree(parent, temporary_name);
}

absl::StatusOr<Fd> OpenCheckpointRoot(const v1::Start& start, const fs::path& within = "") {
  return OpenInStorage(start.checkpoint_storage().host_path(), start.checkpoint_folder() / within);
}

// The path of the file that holds the stamp of the last upload under this name.
fs::path UploadStampFile(const v1::Start& start, const std::string& name) {
  return fs::path(start.checkpoint_storage().host_path()) / ("uploaded-" + Sha256(name));
}

std::optional<int64_t> UploadedStamp(const v1::Start& start, const std::string& name) {
  int64_t stamp = 0;
  return absl::SimpleAtoi(ReadFile(UploadStampFile(start, name)).value_or(""), &stamp)
             ? std::optional(stamp)
             : std::nullopt;
}

absl::Status Download(const v1::CheckpointLocation& checkpoint, std::optional<Owner> owner) {
  RETURN_IF_ERROR(RemoveTree(checkpoint.host_path()));
  RETURN_IF_ERROR(CreateFolders(checkpoint.host_path()));
  ASSIGN_OR_RETURN(const Fd root, Open(checkpoint.host_path(), O_RDONLY | O_DIRECTORY));
  ASSIGN_OR_RETURN(const Fd target,
                   OpenFolderBeneath(root, fs::path(checkpoint.folder()) / checkpoint.name(),
                                     /*create=*/true, owner));
  if (owner) fchmod(target.get(), 0700);
  FolderWriter writer(target, {.owner = owner});
  return WalkCheckpoint(checkpoint, kTaskTimeout, writer);
}

absl::Status UploadUnpacked(const v1::Start& start, v1::CheckpointLocation location,
                            const Fd& folder) {
  location.clear_folder();
  RETURN_IF_ERROR(CheckFolder(folder, {.entries = ObjectStore::kMaxFiles}));
  // The tasks of a job write one checkpoint together, so they claim it under the job's name.
  const std::string cluster = fs::path(start.checkpoint_folder()).parent_path();
  const std::string writer =
      start.gathers_shards() ? absl::StrCat(cluster, "-job-", start.job_id())
                             : cluster + "-" + CheckpointsName(start.job_id(), start.attempt_id());
  UnpackedCheckpoint checkpoint(location, kTaskTimeout);
  RETURN_IF_ERROR(checkpoint.Claim(writer));
  const bool is_first = !UploadedStamp(start, location.name());
  absl::Status uploaded = checkpoint.Upload(folder, !is_first && !start.gathers_shards());
  // The master will never hear of these files, so nothing else would delete them.
  if (!uploaded.ok() && is_first && !start.gathers_shards())
    UnpackedCheckpoint(location, kRequestTimeout).Remove().IgnoreError();
  return uploaded;
}

}  // namespace

absl::StatusOr<Fd> OpenCheckpoint(const v1::CheckpointLocation& checkpoint) {
  const fs::path relative = fs::path(checkpoint.folder()) / checkpoint.name();
  absl::StatusOr<Fd> folder = OpenInStorage(checkpoint.host_path(), relative);
  if (folder.ok()) return folder;
  return absl::FailedPreconditionError(absl::StrCat(
      "checkpoint ", (checkpoint.host_path() / relative).native(),
      " is not a folder on this node; checkpoint_storage must be shared by all agents (",
      folder.status().message(), ")"));
}

std::vector<v1::CheckpointLocation> ArchivesOf(const v1::CheckpointLocation& checkpoint) {
  std::vector<std::string> folders(checkpoint.shard_folders().begin(),
                                   checkpoint.shard_folders().end());
  if (!checkpoint.unpacked()) folders.insert(folders.begin(), checkpoint.folder());
  v1::CheckpointLocation archive = checkpoint;
  archive.clear_shard_folders();
  archive.clear_unpacked();
  std::vector<v1::CheckpointLocation> archives;
  for (const std::string& folder : folders) archives.emplace_back(archive).set_folder(folder);
  return archives;
}

absl::Status WalkCheckpoint(const v1::CheckpointLocation& checkpoint, absl::Duration timeout,
                            TreeSink& sink) {
  if (checkpoint.unpacked()) {
    absl::Status walked = UnpackedCheckpoint(checkpoint, timeout).Walk(sink);
    if (!absl::IsNotFound(walked) || checkpoint.shard_folders().empty()) return walked;
  }
  if (checkpoint.has_bucket()) return WalkArchives(checkpoint, timeout, sink);
  const ScopedStorageUser storage_user(checkpoint);
  ASSIGN_OR_RETURN(const Fd folder, OpenCheckpoint(checkpoint));
  return WalkFolder(folder, sink);
}

v1::Start WithLocalCopies(v1::Start start, const fs::path& attempt_folder) {
  if (start.checkpoint_storage().has_bucket())
    start.mutable_checkpoint_storage()->set_host_path(attempt_folder /
                                                      supervisor::kCheckpointsFolder);
  if (start.resume_from().has_bucket())
    start.mutable_resume_from()->set_host_path(attempt_folder / supervisor::kResumeFolder);
  return start;
}

absl::Status PrepareCheckpoints(const v1::Start& start, std::optional<Owner> owner) {
  if (start.resume_from().has_bucket()) {
    if (const absl::Status fetched = Download(start.resume_from(), owner); !fetched.ok())
      return Invalid("cannot fetch the checkpoint to resume from: ", fetched.message());
  }
  if (start.has_resume_from()) {
    const ScopedStorageUser storage_user(start.resume_from());
    RETURN_IF_ERROR(OpenCheckpoint(start.resume_from()).status());
  }
  if (!start.has_checkpoint_storage()) return absl::OkStatus();
  return CreateOwnFolder(start.checkpoint_storage().host_path(), start.checkpoint_folder(),
                         OwnerInStorage(start, owner));
}

void RemoveEmptyCheckpointFolder(const v1::Start& start) {
  if (!start.has_checkpoint_storage()) return;
  const ScopedStorageUser storage_user(start);
  RemoveIfEmpty(start.checkpoint_storage().host_path(), start.checkpoint_folder());
}

absl::StatusOr<FolderSize> MeasureCheckpoint(const v1::Start& start, const std::string& name) {
  if (!start.has_checkpoint_storage()) return Invalid("this job has no checkpoint storage");
  const ScopedStorageUser storage_user(start);
  const absl::StatusOr<Fd> folder = OpenCheckpointRoot(start, name);
  if (!folder.ok())
    return absl::NotFoundError(
        absl::StrCat("checkpoint ", Quote(name), " is not a folder in DROVER_CHECKPOINT_DIR"));
  return MeasureFolder(*folder).value_or(FolderSize());
}

std::vector<std::string> UnsentShards(const v1::Start& start, bool succeeded) {
  std::vector<std::string> unsent;
  const absl::StatusOr<Fd> checkpoint_root = OpenCheckpointRoot(start);
  if (!checkpoint_root.ok()) return unsent;
  for (const std::string& name : ListFolder(*checkpoint_root).value_or(unsent)) {
    const absl::StatusOr<FolderSize> size = MeasureCheckpoint(start, name);
    const std::optional<int64_t> uploaded_stamp = UploadedStamp(start, name);
    // An uploaded shard is sent again only after success: a failed task may have been halfway
    // through overwriting it.
    if (size.ok() && name != "tensorboard" && IsText(name) &&
        (!uploaded_stamp || (succeeded && size->stamp > *uploaded_stamp)))
      unsent.push_back(name);
  }
  return unsent;
}

std::map<std::string, int64_t> UnsettledCheckpoints(const v1::Start& start, absl::Time end) {
  constexpr size_t kMaxNames = 8;
  constexpr absl::Duration kSettleTime = absl::Minutes(1);
  std::map<std::string, int64_t> stamps;
  const ScopedStorageUser storage_user(start);
  const absl::StatusOr<Fd> root = OpenCheckpointRoot(start);
  const auto names = root.ok() ? ListFolder(*root) : root.status();
  if (!names.ok() || names->size() > kMaxNames) return stamps;
  for (const std::string& name : *names) {
    const absl::StatusOr<Fd> folder = OpenFolderBeneath(*root, name);
    const int64_t stamp = folder.ok() ? MeasureFolder(*folder).value_or(FolderSize()).stamp : 0;
    if (!IsText(name) || absl::FromUnixNanos(stamp) < end - kSettleTime) continue;
    if (start.shares_checkpoint_folder()) stamps[name] = stamp;
    // With a bucket each node has its own clock, so the comparison is made here.
    if (start.gathers_shards() && stamp > UploadedStamp(start, name).value_or(stamp))
      stamps[name] = INT64_MAX;
  }
  return stamps;
}

absl::Status KeepUnreported(const v1::Start& start, const fs::path& attempt_folder,
                            const std::set<std::string>& pending, bool succeeded) {
  const absl::StatusOr<Fd> checkpoint_root = OpenCheckpointRoot(start);
  if (!checkpoint_root.ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<std::string> names, ListFolder(*checkpoint_root));
  const bool reports_checkpoints =
      std::erase_if(names,
                    [&](const std::string& name) {
                      return pending.contains(name) || UploadedStamp(start, name);
                    }) > 0 ||
      start.has_resume_from();
  // If a task that reports its checkpoints was cut short, an unreported folder is a half-written
  // checkpoint.
  std::erase_if(names, [&](const std::string& name) {
    return reports_checkpoints && !succeeded && name != "tensorboard" &&
           OpenFolderBeneath(*checkpoint_root, name).ok();
  });
  // A link, such as one to the latest checkpoint, would lead nowhere once it is moved.
  std::erase_if(names, [&](const std::string& name) {
    struct stat info {};
    return fstatat(checkpoint_root->get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISLNK(info.st_mode);
  });
  if (names.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd root, Open(attempt_folder, O_RDONLY | O_DIRECTORY));
  const fs::path target_path =
      fs::path(supervisor::kOutputFolder) / absl::StrCat("unreported-", start.attempt_id());
  ASSIGN_OR_RETURN(const Fd target, OpenFolderBeneath(root, target_path, /*create=*/true));
  for (const std::string& name : names) {
    if (renameat(checkpoint_root->get(), name.c_str(), target.get(), name.c_str()) != 0)
      return ErrnoError("cannot keep ", Quote(name), " of DROVER_CHECKPOINT_DIR");
  }
  return absl::OkStatus();
}

absl::Status CheckFiles(const v1::Start& start,
                        const google::protobuf::RepeatedPtrField<std::string>& paths) {
  if (paths.empty() || start.gathers_shards()) return absl::OkStatus();
  const ScopedStorageUser storage_user(start);
  for (const std::string& text : paths) {
    const fs::path path = text;
    const absl::StatusOr<Fd> parent =
        OpenInStorage(start.checkpoint_storage().host_path(),
                      start.checkpoint_folder() / path.relative_path().parent_path());
    if (struct stat info{}; !parent.ok() || fstatat(parent->get(), path.filename().c_str(), &info,
                                                    AT_SYMLINK_NOFOLLOW) != 0)
      return Invalid(Quote(path.native()), " is not in this task's DROVER_CHECKPOINT_DIR");
  }
  return absl::OkStatus();
}

absl::StatusOr<FolderSize> UploadCheckpoint(const v1::Start& start, const std::string& name,
                                            const std::string& previous) {
  v1::CheckpointLocation location;
  *location.mutable_bucket() = start.checkpoint_storage().bucket();
  location.set_folder(start.checkpoint_folder());
  location.set_name(name);
  ASSIGN_OR_RETURN(const Fd folder, OpenCheckpointRoot(start, name));
  RETURN_IF_ERROR(CheckFolder(folder, {.bytes = limits::kBucketCheckpointBytes}));
  ASSIGN_OR_RETURN(const FolderSize size, MeasureFolder(folder));
  const auto pack = [&](const ByteSink& sink) { return Pack(folder, {}, sink); };
  RETURN_IF_ERROR(
      IsPublished(start, name)
          ? UploadUnpacked(start, location, folder)
          : ObjectStore::Open(location.bucket(), kTaskTimeout)->Write(ArchiveKey(location), pack));
  ReplaceFile(UploadStampFile(start, name), absl::StrCat(size.stamp), /*sync=*/false).IgnoreError();
  const std::optional<int64_t> stamp = UploadedStamp(start, previous);
  if (const absl::StatusOr<Fd> checkpoint_root = OpenCheckpointRoot(start);
      checkpoint_root.ok() && stamp && previous != name)
    RemoveUnlessChanged(*checkpoint_root, previous, stamp).IgnoreError();
  return size;
}

absl::Status PackCheckpoint(const v1::CheckpointLocation& checkpoint, const ByteSink& sink) {
  return WriteTar([&](TreeSink& tar) { return WalkCheckpoint(checkpoint, kRequestTimeout, tar); },
                  sink);
}

absl::Status PackRecent(const v1::CheckpointLocation& location, absl::Duration within,
                        const ByteSink& sink) {
  const ScopedStorageUser storage_user(location);
  const absl::StatusOr<Fd> folder = OpenCheckpoint(location);
  if (!folder.ok()) return absl::OkStatus();
  const auto is_old = [since = absl::Now() - within](const TreeEntry& entry) {
    return !entry.is_folder() && entry.modified < since;
  };
  return Pack(*folder, {.skip = is_old}, sink);
}

absl::Status RemoveFromStorage(const v1::CheckpointLocation& checkpoint,
                               std::optional<int64_t> stamp) {
  if (checkpoint.has_bucket()) {
    const auto store = ObjectStore::Open(checkpoint.bucket(), kRequestTimeout);
    for (const v1::CheckpointLocation& archive : ArchivesOf(checkpoint))
      RETURN_IF_ERROR(store->Remove(ArchiveKey(archive)));
    return checkpoint.unpacked() ? UnpackedCheckpoint(checkpoint, kRequestTimeout).Remove()
                                 : absl::OkStatus();
  }
  // If the folder stays because it is being rewritten, its next report links it again.
  RETURN_IF_ERROR(UnlinkCheckpoint(checkpoint));
  const ScopedStorageUser storage_user(checkpoint);
  // Storage that is missing as a whole may only be unmounted here, and is worth another try.
  ASSIGN_OR_RETURN(const Fd root, Open(checkpoint.host_path(), O_RDONLY | O_DIRECTORY));
  const absl::StatusOr<Fd> folder = OpenFolderBeneath(root, checkpoint.folder());
  // FAILED_PRECONDITION means a link in the folder's place, where there is nothing of Drover's to
  // delete.
  if (absl::IsNotFound(folder.status()) || absl::IsFailedPrecondition(folder.status()))
    return absl::OkStatus();
  RETURN_IF_ERROR(folder.status());
  RETURN_IF_ERROR(RemoveUnlessChanged(*folder, checkpoint.name(), stamp));
  // With a `stamp`, the task may still be running and needs its folder. A top-level folder is the
  // cluster's, and all tasks need it.
  if (!stamp && fs::path(checkpoint.folder()).has_parent_path())
    RemoveIfEmpty(checkpoint.host_path(), checkpoint.folder());
  return absl::OkStatus();
}

}  // namespace drover::agent
