#include "agent/storage/job_files.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/storage/checkpoints.h"
#include "agent/storage/file_changes.h"
#include "agent/storage/object_store.h"
#include "agent/storage/shared_folders.h"
#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/pod.h"
#include "common/model/storage_layout.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

v1::CheckpointLocation SavedFilesLocation(const v1::Start& start, int64_t attempt,
                                          int64_t other_job = 0) {
  v1::CheckpointLocation location;
  location.set_host_path(start.checkpoint_storage().host_path());
  if (start.checkpoint_storage().has_bucket())
    *location.mutable_bucket() = start.checkpoint_storage().bucket();
  location.set_folder(fs::path(start.checkpoint_folder()).parent_path());
  location.set_name(SavedFilesName(other_job != 0 ? other_job : start.job_id(), attempt));
  if (const std::optional<v1::UnixUser> user = UserOf(start.container()))
    *location.mutable_user() = *user;
  return location;
}

// Writes the "output" and "work" entries of saved files to their two folders.
class Restorer : public TreeSink {
 public:
  Restorer(const Fd& output, const Fd& work, std::optional<Owner> owner)
      : has_output_(output.valid()),
        output_(output, OptionsFor(owner)),
        work_(work, OptionsFor(owner)) {}

  absl::StatusOr<bool> Add(const TreeEntry& source_entry) override {
    const size_t slash = source_entry.path.find('/');
    if (slash == std::string::npos) return source_entry.is_folder();
    current_ = IsWithin(source_entry.path, supervisor::kOutputFolder) ? &output_ : &work_;
    // An output folder that is written in place already has what its rightful writers have written.
    if (current_ == &output_ && !has_output_) return false;
    TreeEntry entry = source_entry;
    entry.path.erase(0, slash + 1);
    return current_->Add(entry);
  }

  absl::Status Write(absl::string_view data) override { return current_->Write(data); }
  absl::Status Skip(int64_t bytes) override { return current_->Skip(bytes); }

 private:
  static FolderWriter::Options OptionsFor(std::optional<Owner> owner) {
    return {.owner = owner, .changes_types = true, .keeps_times = true};
  }

  const bool has_output_;
  FolderWriter output_;
  FolderWriter work_;
  FolderWriter* current_ = nullptr;
};

// Restores one attempt's saved files. Returns whether all of them could be read from this node.
absl::StatusOr<bool> RestoreSaved(const AttemptFiles& files, const v1::SavedFiles& saved,
                                  TreeSink& sink) {
  absl::Status status;
  int unreadable = 0;
  if (saved.kept_at().empty()) {
    status = WalkSavedFiles(SavedFilesLocation(files.start, saved.attempt_id(), saved.job_id()),
                            kTaskTimeout, sink);
  } else {
    const auto kept = FileChanges::Open(KeptFolder(files.state_dir, saved.attempt_id()));
    status = kept.ok() ? kept->Walk(sink, &unreadable).status() : kept.status();
  }
  if (unreadable > 0)
    files.log_to_task(absl::StrCat("warning: it begins without ", unreadable, " of the files in ",
                                   saved.kept_at(), ", which cannot be read"));
  if (status.ok()) return unreadable == 0;
  if (!absl::IsNotFound(status))
    return Invalid("cannot restore the files of attempt ", saved.attempt_id(), ": ",
                   status.message());
  files.log_to_task(absl::StrCat("warning: it begins without the files of attempt ",
                                 saved.attempt_id(), ", which only the agent ", saved.agent(),
                                 " can reach"));
  return false;
}

absl::Status MarkReplaced(const v1::Start& start) {
  if (start.files().given_up_attempts().empty()) return absl::OkStatus();
  const std::string& storage = start.checkpoint_storage().host_path();
  const ScopedStorageUser storage_user(storage, OutputInStorage(start), UserOf(start.container()));
  ASSIGN_OR_RETURN(const Fd output, OpenInStorage(storage, OutputInStorage(start)));
  for (const int64_t attempt : start.files().given_up_attempts())
    mknodat(output.get(), absl::StrCat(kReplacedMark, attempt).c_str(), S_IFREG | 0600, 0);
  return absl::OkStatus();
}

void ExcludeMounts(const v1::Container& container, BaselineRecorder& baseline) {
  const fs::path work = WorkFolderOf(container);
  for (const v1::Mount& mount : container.mounts()) {
    const fs::path within = (work / mount.container_path() / "")
                                .lexically_normal()
                                .parent_path()
                                .lexically_relative(work);
    if (within != "." && *within.begin() != "..")
      baseline.Exclude(supervisor::kWorkFolder / within);
  }
}

absl::Status Store(const AttemptFiles& files, const FileChanges& changes) {
  const v1::Start& start = files.start;
  if (!start.has_checkpoint_storage())
    return absl::FailedPreconditionError("the cluster has no checkpoint_storage");
  const v1::CheckpointLocation location = SavedFilesLocation(start, start.attempt_id());
  const auto fill = [&](TreeSink& sink) { return changes.Walk(sink).status(); };
  if (location.has_bucket()) {
    return ObjectStore::Open(location.bucket(), kTaskTimeout)
        ->Write(ArchiveKey(location), [&](const ByteSink& sink) { return WriteTar(fill, sink); });
  }
  const std::optional<Owner> owner = OwnerInStorage(start, files.user);
  RETURN_IF_ERROR(CreateOwnFolder(location.host_path(), PathInStorage(location), owner));
  const auto copy = [&]() -> absl::Status {
    const ScopedStorageUser storage_user(location);
    ASSIGN_OR_RETURN(const Fd target, OpenInStorage(location.host_path(), PathInStorage(location)));
    // Like the working directory, saved files are private to their owner.
    fchmod(target.get(), 0700);
    FolderWriter writer(target, {.owner = storage_user.acting() ? std::nullopt : owner,
                                 .keeps_times = true,
                                 .syncs = true});
    return fill(writer);
  };
  absl::Status copied = copy();
  if (!copied.ok()) RemoveFromStorage(location, std::nullopt).IgnoreError();
  return copied;
}

}  // namespace

fs::path KeptFolder(const fs::path& state_dir, int64_t attempt) {
  return state_dir / "kept" / absl::StrCat(attempt);
}

bool HasOutputInPlace(const v1::Start& start) {
  return start.has_files() && start.has_checkpoint_storage() &&
         !start.checkpoint_storage().has_bucket();
}

fs::path OutputInStorage(const v1::Start& start) {
  return fs::path(start.checkpoint_folder()).parent_path() / OutputName(start.job_id());
}

fs::path OutputOnHost(const v1::Start& start, const fs::path& attempt_folder) {
  return HasOutputInPlace(start) ? start.checkpoint_storage().host_path() / OutputInStorage(start)
                                 : attempt_folder / supervisor::kOutputFolder;
}

absl::Status WalkSavedFiles(const v1::CheckpointLocation& location, absl::Duration timeout,
                            TreeSink& sink) {
  if (location.has_bucket())
    return ObjectStore::Open(location.bucket(), timeout)->Walk(ArchiveKey(location), sink);
  const ScopedStorageUser storage_user(location);
  ASSIGN_OR_RETURN(const Fd folder, OpenInStorage(location.host_path(), PathInStorage(location)));
  return WalkFolder(folder, sink);
}

absl::Status AttemptFiles::Restore(const Fd& work) const {
  if (!start.has_files()) return absl::OkStatus();
  const std::optional<Owner> owner = OwnerInStorage(start, user);
  Fd output;
  if (HasOutputInPlace(start)) {
    RETURN_IF_ERROR(
        CreateOwnFolder(start.checkpoint_storage().host_path(), OutputInStorage(start), owner));
    RETURN_IF_ERROR(MarkReplaced(start));
  } else {
    ASSIGN_OR_RETURN(const Fd attempt_fd, Open(folder, O_RDONLY | O_DIRECTORY));
    RETURN_IF_ERROR(RemoveTree(attempt_fd, supervisor::kOutputFolder));
    ASSIGN_OR_RETURN(
        output, OpenFolderBeneath(attempt_fd, supervisor::kOutputFolder, /*create=*/true, owner));
    if (owner) fchmod(output.get(), 0700);
  }

  BaselineRecorder baseline(folder, work);
  if (!start.files().keeps_work()) baseline.Exclude(supervisor::kWorkFolder);
  ExcludeMounts(start.container(), baseline);
  Restorer restorer(output, work, owner);
  for (const v1::SavedFiles& saved : start.files().of_peers())
    RETURN_IF_ERROR(RestoreSaved(*this, saved, restorer).status());
  if (!start.context_digest().empty() || !start.files().of_peers().empty())
    RETURN_IF_ERROR(baseline.RecordInherited());
  std::vector<int64_t> restored;
  const v1::SavedFiles* last = nullptr;
  for (const v1::SavedFiles& saved : start.files().own()) {
    ASSIGN_OR_RETURN(const bool found, RestoreSaved(*this, saved, restorer));
    if (!found) continue;
    // An attempt that was restored from earlier saved files has replaced them, unless its own
    // saving failed. Earlier files that are still listed otherwise hold versions that `saved` has
    // just overwritten, so they must not be replaced.
    if (last != nullptr && (saved.kept_at().empty() || !start.has_checkpoint_storage() ||
                            FromProto(saved.save_time()) < FromProto(last->save_time())))
      restored.clear();
    restored.push_back(saved.attempt_id());
    last = &saved;
  }
  if (!start.files().own().empty()) RETURN_IF_ERROR(baseline.RecordOwn(restored));
  return baseline.Write();
}

v1::Remains AttemptFiles::Save(bool trusted) const {
  v1::Remains remains;
  if (!start.has_files()) return remains;
  if (HasOutputInPlace(start)) {
    const std::string& storage = start.checkpoint_storage().host_path();
    const ScopedStorageUser storage_user(storage, OutputInStorage(start),
                                         UserOf(start.container()));
    if (const absl::StatusOr<Fd> output = OpenInStorage(storage, OutputInStorage(start));
        output.ok())
      remains.set_output_bytes(MeasureFolder(*output).value_or(FolderSize()).bytes);
  }

  const absl::StatusOr<FileChanges> changes = FileChanges::Open(folder);
  v1::SavedFiles saved;
  TreeFilter counter([&](const TreeEntry& entry) {
    saved.set_count(saved.count() + 1);
    saved.set_bytes(saved.bytes() + std::min(entry.size, INT64_MAX - saved.bytes()));
    return entry.is_folder();
  });
  const absl::StatusOr<bool> changed = changes.ok() ? changes->Walk(counter) : changes.status();
  if (absl::IsNotFound(changed.status()) || !changed.value_or(true)) return remains;
  absl::Status status = changed.status();
  if (status.ok() && trusted) *remains.mutable_replaces() = changes->restored();
  if (status.ok() && saved.count() == 0) return remains;

  if (start.checkpoint_storage().has_bucket() && saved.bytes() > limits::kBucketCheckpointBytes)
    status = Invalid("they are larger than ", FormatBytes(limits::kBucketCheckpointBytes));
  if (status.ok()) status = Store(*this, *changes);
  if (!status.ok() && state_dir.empty()) {
    log_to_task(absl::StrCat("warning: its files are lost with its pod: ", status.message()));
    remains.clear_replaces();
    return remains;
  }
  if (!status.ok()) {
    // The earlier files in storage stay, because another node could restore nothing else.
    if (start.has_checkpoint_storage()) remains.clear_replaces();
    saved.set_kept_at(KeptFolder(state_dir, start.attempt_id()));
    saved.set_problem(ToText(status.message().substr(0, 500)));
    log_to_task(absl::StrCat("warning: its files stay on this node, in ", saved.kept_at(), ": ",
                             saved.problem()));
  }
  *remains.mutable_files() = std::move(saved);
  return remains;
}

bool TakeReplacedMark(const v1::Start& start) {
  if (!HasOutputInPlace(start)) return false;
  const std::string& storage = start.checkpoint_storage().host_path();
  const ScopedStorageUser storage_user(storage, OutputInStorage(start), UserOf(start.container()));
  const absl::StatusOr<Fd> output = OpenInStorage(storage, OutputInStorage(start));
  return output.ok() &&
         unlinkat(output->get(), absl::StrCat(kReplacedMark, start.attempt_id()).c_str(), 0) == 0;
}

void RemoveEmptyOutputFolder(const v1::Start& start) {
  if (!HasOutputInPlace(start)) return;
  const std::string& storage = start.checkpoint_storage().host_path();
  const ScopedStorageUser storage_user(storage, OutputInStorage(start), UserOf(start.container()));
  RemoveIfEmpty(storage, OutputInStorage(start));
}

}  // namespace drover::agent
