#include "agent/storage/file_requests.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "agent/storage/checkpoints.h"
#include "agent/storage/file_changes.h"
#include "agent/storage/job_files.h"
#include "agent/storage/object_store.h"
#include "agent/storage/pruning.h"
#include "agent/storage/shared_folders.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/storage_layout.h"
#include "common/os/supervisor_protocol.h"

namespace drover::agent {
namespace {

// Sends the entries that a request asks for. It takes paths that begin with "output/" or "work/".
class PieceSender : public TreeSink {
 public:
  PieceSender(const v1::FilesRequest& request, const ByteSink& sink)
      : request_(request), sink_(sink) {}

  absl::StatusOr<bool> Add(const TreeEntry& entry) override {
    const bool output = IsWithin(entry.path, supervisor::kOutputFolder);
    if (request_.only_output() && !output) return false;
    const size_t slash = entry.path.find('/');
    if (slash == std::string::npos) return entry.is_folder();
    const std::string path = entry.path.substr(slash + 1);
    if (request_.has_events_within() &&
        (!entry.is_file() || !IsEventFile(path) ||
         entry.modified < absl::Now() - FromProto(request_.events_within())))
      return entry.is_folder();
    bool is_ancestor = false;
    bool wanted = false;
    for (const std::string& requested_path : request_.paths()) {
      is_ancestor = is_ancestor || IsWithin(requested_path, path);
      wanted = wanted || path == requested_path ||
               (request_.shallow() ? fs::path(path).parent_path() == requested_path
                                   : IsWithin(path, requested_path));
    }
    if (!wanted) return entry.is_folder() && is_ancestor;
    v1::FilePieces::Piece& piece = *pieces_.add_pieces();
    piece.set_path(path);
    piece.set_mode(entry.mode);
    piece.set_size(entry.size);
    piece.set_modify_nanos(absl::ToUnixNanos(entry.modified));
    piece.set_target(entry.target);
    piece.set_output(output);
    RETURN_IF_ERROR(FlushIfFull(piece));
    return entry.is_folder() ? is_ancestor || !request_.shallow() : request_.with_content();
  }

  absl::Status Write(absl::string_view data) override {
    v1::FilePieces::Piece& piece = *pieces_.add_pieces();
    piece.set_data(data.data(), data.size());
    return FlushIfFull(piece);
  }

  absl::Status Flush() {
    bytes_ = 0;
    return pieces_.pieces().empty() ? absl::OkStatus()
                                    : sink_(std::exchange(pieces_, {}).SerializeAsString());
  }

 private:
  absl::Status FlushIfFull(const v1::FilePieces::Piece& piece) {
    bytes_ += piece.ByteSizeLong();
    return bytes_ >= limits::kChunkBytes ? Flush() : absl::OkStatus();
  }

  const v1::FilesRequest& request_;
  const ByteSink& sink_;
  v1::FilePieces pieces_;
  size_t bytes_ = 0;
};

absl::Status WalkAttempt(const fs::path& state_dir, int64_t attempt, TreeSink& sink) {
  const fs::path live = state_dir / "attempts" / absl::StrCat(attempt);
  absl::StatusOr<FileChanges> changes = FileChanges::Open(live);
  if (!changes.ok()) changes = FileChanges::Open(KeptFolder(state_dir, attempt));
  RETURN_IF_ERROR(changes.status());
  int unreadable = 0;
  RETURN_IF_ERROR(changes->Walk(sink, &unreadable).status());
  // If neither exists now, the folder was being removed during the walk, and files may have been
  // missed.
  return Exists(live / supervisor::kStartFile) || Exists(KeptFolder(state_dir, attempt))
             ? absl::OkStatus()
             : absl::NotFoundError("the attempt has ended");
}

absl::Status WalkOutputFolder(const v1::CheckpointLocation& location, TreeSink& sink) {
  const ScopedStorageUser storage_user(location);
  const absl::StatusOr<Fd> folder = OpenInStorage(location.host_path(), PathInStorage(location));
  if (absl::IsNotFound(folder.status())) return absl::OkStatus();
  RETURN_IF_ERROR(folder.status());
  const std::string prefix = supervisor::kOutputFolder + std::string("/");
  TreeFilter without_marks(
      [&, mark = prefix + kReplacedMark](const TreeEntry& entry) {
        return entry.path.starts_with(mark) ? false : sink.Add(entry);
      },
      &sink);
  return WalkFolder(*folder, without_marks, prefix);
}

absl::Status WalkRequested(const v1::StorageRequest& request, const fs::path& state_dir,
                           TreeSink& sink) {
  if (request.files().attempt_id() != 0)
    return WalkAttempt(state_dir, request.files().attempt_id(), sink);
  return request.files().is_output_folder()
             ? WalkOutputFolder(request.checkpoint(), sink)
             : WalkSavedFiles(request.checkpoint(), kRequestTimeout, sink);
}

absl::Status SendFiles(const v1::StorageRequest& request, const fs::path& state_dir,
                       const ByteSink& sink) {
  PieceSender sender(request.files(), sink);
  RETURN_IF_ERROR(WalkRequested(request, state_dir, sender));
  return sender.Flush();
}

absl::Status PruneAndList(const v1::StorageRequest& request, const ByteSink& sink) {
  v1::FilesRequest everything;
  everything.add_paths("");
  PieceSender sender(everything, sink);
  TreeFilter lister([&](TreeEntry entry) {
    entry.path = absl::StrCat(supervisor::kWorkFolder, "/", entry.path);
    return sender.Add(entry);
  });
  RETURN_IF_ERROR(
      Prune(request.checkpoint(), {request.globs().begin(), request.globs().end()}, lister));
  return sender.Flush();
}

}  // namespace

absl::Status AnswerStorageRequest(const v1::StorageRequest& request, const fs::path& state_dir,
                                  const ByteSink& sink) {
  if (request.prune()) return PruneAndList(request, sink);
  if (request.remove() && request.has_files())
    return RemoveTree(KeptFolder(state_dir, request.files().attempt_id()));
  if (request.remove())
    return RemoveFromStorage(request.checkpoint(),
                             request.has_unless_changed_since()
                                 ? std::optional(request.unless_changed_since())
                                 : std::nullopt);
  if (request.has_files()) return SendFiles(request, state_dir, sink);
  return request.has_within() ? PackRecent(request.checkpoint(), FromProto(request.within()), sink)
                              : PackCheckpoint(request.checkpoint(), sink);
}

absl::Status CopyInput(const v1::LocateInputResponse& input, const fs::path& state_dir,
                       const Fd& target, std::optional<Owner> owner) {
  // In reverse, so that the first source's file is the one that stays.
  for (auto source = input.sources().rbegin(); source != input.sources().rend(); ++source) {
    FolderWriter writer(target, {.owner = owner, .changes_types = true, .keeps_times = true});
    bool is_missing = source->files().is_output_folder() && input.has_output();
    TreeFilter merger(
        [&](TreeEntry entry) -> absl::StatusOr<bool> {
          is_missing = false;
          if (source->files().only_output() && !IsWithin(entry.path, supervisor::kOutputFolder))
            return false;
          const size_t slash = entry.path.find('/');
          if (slash == std::string::npos) return entry.is_folder();
          entry.path.erase(0, slash + 1);
          return writer.Add(entry);
        },
        &writer);
    const absl::Status copied = WalkRequested(*source, state_dir, merger);
    if (absl::IsNotFound(copied) || (copied.ok() && is_missing))
      return Invalid(
          "some of its files have been deleted, or are not in storage that this node reaches");
    RETURN_IF_ERROR(copied);
  }
  TreeFilter protector([&](const TreeEntry& entry) -> absl::StatusOr<bool> {
    if (!entry.is_file()) return entry.is_folder();
    const fs::path path = entry.path;
    ASSIGN_OR_RETURN(const Fd parent, OpenFolderBeneath(target, path.parent_path()));
    RETURN_IF_ERROR(ChangeMode(parent, path.filename(), entry.mode & 0555));
    return false;
  });
  return WalkFolder(target, protector);
}

}  // namespace drover::agent
