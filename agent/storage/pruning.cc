#include "agent/storage/pruning.h"

#include <algorithm>

#include "agent/storage/checkpoints.h"
#include "agent/storage/glob.h"
#include "agent/storage/shared_folders.h"
#include "agent/storage/unpacked_checkpoint.h"
#include "common/base/status.h"

namespace drover::agent {
namespace {

using Predicate = std::function<bool(const TreeEntry&)>;

absl::Status PruneFolder(const v1::CheckpointLocation& location, const Predicate& is_unwanted) {
  const ScopedStorageUser storage_user(location);
  ASSIGN_OR_RETURN(const Fd folder, OpenCheckpoint(location));
  TreeFilter remover([&](const TreeEntry& entry) -> absl::StatusOr<bool> {
    if (!is_unwanted(entry)) return entry.is_folder();
    const fs::path path = entry.path;
    ASSIGN_OR_RETURN(const Fd parent, OpenFolderBeneath(folder, path.parent_path()));
    RETURN_IF_ERROR(RemoveTree(parent, path.filename()));
    return false;
  });
  return WalkFolder(folder, remover);
}

// The old archive stays readable until the new one is complete.
absl::Status PruneArchive(const v1::CheckpointLocation& location, const Predicate& is_unwanted) {
  const auto store = ObjectStore::Open(location.bucket(), kRequestTimeout);
  const std::string key = ArchiveKey(location);
  bool changes = false;
  TreeFilter finder([&](const TreeEntry& entry) {
    changes = changes || is_unwanted(entry);
    return false;
  });
  RETURN_IF_ERROR(store->Walk(key, finder));
  if (!changes) return absl::OkStatus();
  const auto copy_wanted = [&](TreeSink& tar) {
    TreeFilter filter(
        [&](const TreeEntry& entry) { return is_unwanted(entry) ? false : tar.Add(entry); }, &tar);
    return store->Walk(key, filter);
  };
  return store->Write(key, [&](const ByteSink& sink) { return WriteTar(copy_wanted, sink); });
}

absl::Status RemoveUnwanted(const v1::CheckpointLocation& location, const Predicate& is_unwanted) {
  if (!location.has_bucket()) return PruneFolder(location, is_unwanted);
  if (location.unpacked())
    RETURN_IF_ERROR(UnpackedCheckpoint(location, kRequestTimeout).RemoveIf(is_unwanted));
  for (const v1::CheckpointLocation& archive : ArchivesOf(location)) {
    const absl::Status pruned = PruneArchive(archive, is_unwanted);
    if (!location.unpacked() || !absl::IsNotFound(pruned)) RETURN_IF_ERROR(pruned);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Prune(const v1::CheckpointLocation& location, const std::vector<std::string>& globs,
                   TreeSink& remaining) {
  const std::vector<Glob> patterns(globs.begin(), globs.end());
  const auto is_unwanted = [&](const TreeEntry& entry) {
    return std::ranges::any_of(
        patterns, [&](const Glob& glob) { return glob.Covers(entry.path, entry.is_folder()); });
  };
  if (!patterns.empty()) RETURN_IF_ERROR(RemoveUnwanted(location, is_unwanted));
  const absl::Status listed = WalkCheckpoint(location, kRequestTimeout, remaining);
  // Without its last object, nothing is left of it.
  return location.unpacked() && absl::IsNotFound(listed) ? absl::OkStatus() : listed;
}

}  // namespace drover::agent
