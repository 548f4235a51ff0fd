#include "agent/checkpoint_storage.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/status.h"
#include "common/text.h"

namespace drover::agent {
namespace {

absl::StatusOr<Fd> OpenInStorage(const std::string& storage, const fs::path& folder) {
  ASSIGN_OR_RETURN(const Fd root, Open(storage, O_RDONLY | O_DIRECTORY));
  return OpenFolderBeneath(root, folder);
}

absl::StatusOr<Fd> OpenCheckpoint(const v1::CheckpointLocation& checkpoint) {
  const fs::path relative = fs::path(checkpoint.folder()) / checkpoint.name();
  absl::StatusOr<Fd> folder = OpenInStorage(checkpoint.host_path(), relative);
  if (folder.ok()) return folder;
  return absl::FailedPreconditionError(absl::StrCat(
      "checkpoint ", (checkpoint.host_path() / relative).native(),
      " is not a folder on this node; checkpoint_storage must be shared by all agents (",
      folder.status().message(), ")"));
}

void RemoveIfEmpty(const std::string& storage, const fs::path& folder) {
  if (const absl::StatusOr<Fd> parent = OpenInStorage(storage, folder.parent_path()); parent.ok()) {
    unlinkat(parent->get(), folder.filename().c_str(), AT_REMOVEDIR);
  }
}

}  // namespace

absl::Status PrepareCheckpoints(const v1::Start& start, std::optional<Owner> owner) {
  if (start.has_resume_from()) RETURN_IF_ERROR(OpenCheckpoint(start.resume_from()).status());
  if (!start.has_checkpoint_storage()) return absl::OkStatus();
  const fs::path folder = start.checkpoint_folder();
  RETURN_IF_ERROR(CreateFolders(start.checkpoint_storage().host_path()));
  ASSIGN_OR_RETURN(const Fd root,
                   Open(start.checkpoint_storage().host_path(), O_RDONLY | O_DIRECTORY));
  // Only the last folder is the task's, so it cannot rename or replace any of them.
  ASSIGN_OR_RETURN(const Fd parent, OpenFolderBeneath(root, folder.parent_path(), /*create=*/true));
  return OpenFolderBeneath(parent, folder.filename(), /*create=*/true, owner).status();
}

void TidyCheckpoints(const v1::Start& start) {
  if (start.has_checkpoint_storage())
    RemoveIfEmpty(start.checkpoint_storage().host_path(), start.checkpoint_folder());
}

absl::Status CheckCheckpoint(const v1::Start& start, const std::string& name) {
  if (!start.has_checkpoint_storage()) return Invalid("this job has no checkpoint storage");
  if (OpenInStorage(start.checkpoint_storage().host_path(),
                    fs::path(start.checkpoint_folder()) / name)
          .ok()) {
    return absl::OkStatus();
  }
  return Invalid("checkpoint ", Quote(name), " is not a folder in DROVER_CHECKPOINT_DIR");
}

absl::Status PackCheckpoint(const v1::CheckpointLocation& checkpoint, const ByteSink& sink) {
  ASSIGN_OR_RETURN(const Fd folder, OpenCheckpoint(checkpoint));
  return Pack(folder, {}, sink);
}

absl::Status RemoveCheckpoint(const v1::CheckpointLocation& checkpoint) {
  // Storage that is missing as a whole may only be unmounted here, and is worth another try.
  ASSIGN_OR_RETURN(const Fd root, Open(checkpoint.host_path(), O_RDONLY | O_DIRECTORY));
  const absl::StatusOr<Fd> folder = OpenFolderBeneath(root, checkpoint.folder());
  // The second is for a link in the folder's place, where there is nothing of Drover's to delete.
  if (absl::IsNotFound(folder.status()) || absl::IsFailedPrecondition(folder.status()))
    return absl::OkStatus();
  RETURN_IF_ERROR(folder.status());
  RETURN_IF_ERROR(RemoveTree(*folder, checkpoint.name()));
  RemoveIfEmpty(checkpoint.host_path(), checkpoint.folder());
  return absl::OkStatus();
}

}  // namespace drover::agent
