#include "master/service/checkpoint_service.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_split.h>

#include <climits>

#include "common/base/text.h"
#include "common/model/checkpoint_location.h"
#include "master/service/pushed_feed.h"
#include "master/service/requests.h"
#include "master/store/checkpoint_pruning.h"
#include "master/store/checkpoints.h"

namespace drover::service {
namespace {

// As in Determined, this glob takes the whole checkpoint, with its hidden files.
constexpr char kWholeCheckpoint[] = "**/*";

absl::Status CheckGlobs(const v1::PruneCheckpointRequest& request) {
  for (const std::string& glob : request.globs()) {
    const std::vector<absl::string_view> parts = absl::StrSplit(glob, '/');
    if (glob.empty() || glob.starts_with('/') || glob.size() >= PATH_MAX || !IsText(glob) ||
        absl::c_linear_search(parts, ".."))
      return Invalid("globs: ", Quote(glob),
                     " must be a path within the checkpoint, such as \"**/*.pt\"");
  }
  return absl::OkStatus();
}

absl::Status CheckHasFiles(const v1::Checkpoint& checkpoint, const std::string& id) {
  if (checkpoint.state() == v1::CHECKPOINT_STATE_INCOMPLETE)
    return absl::FailedPreconditionError("checkpoint " + id + " lacks the shards of some tasks");
  if (checkpoint.state() != v1::CHECKPOINT_STATE_STORED)
    return absl::FailedPreconditionError(
        "checkpoint " + id + " was deleted, by hand or under its experiment's save_* settings");
  if (!IsInStorage(checkpoint.location()))
    return absl::FailedPreconditionError(
        "its trial is unmanaged, so the cluster does not have its files");
  return absl::OkStatus();
}

}  // namespace

CheckpointService::CheckpointService(Router& router, store::Database& database,
                                     const backends::CommandDispatcher& dispatcher,
                                     authz::CallLimits& call_limits, authz::StorageQuota& quota,
                                     background::StorageCollector& storage_collector)
    : database_(database),
      dispatcher_(dispatcher),
      call_limits_(call_limits),
      quota_(quota),
      storage_collector_(storage_collector) {
  router.Add(*this, &CheckpointService::ListCheckpoints);
  router.Add(*this, &CheckpointService::GetCheckpoint);
  router.Add(*this, &CheckpointService::ControlCheckpoint);
  router.Add(*this, &CheckpointService::PruneCheckpoint);
  router.Add(*this, &CheckpointService::DownloadCheckpoint);
}

absl::StatusOr<v1::ListCheckpointsResponse> CheckpointService::ListCheckpoints(
    const Caller& /*caller*/, const v1::ListCheckpointsRequest& request) {
  ASSIGN_OR_RETURN(const Reference owner, Reference::Parse(request.reference()));
  ASSIGN_OR_RETURN(store::PageRange range, PageRangeOf(request.page()));
  ASSIGN_OR_RETURN(std::vector<v1::Checkpoint> checkpoints,
                   store::ListCheckpoints(database_, owner, request.include_deleted(), range));
  if (checkpoints.empty()) RETURN_IF_ERROR(store::ReadPhase(database_, owner).status());
  v1::ListCheckpointsResponse response;
  if (std::ssize(checkpoints) == range.limit)
    response.set_next_page_token(absl::StrCat(range.after));
  for (v1::Checkpoint& checkpoint : checkpoints)
    *response.add_checkpoints() = std::move(checkpoint);
  return response;
}

absl::StatusOr<v1::Checkpoint> CheckpointService::GetCheckpoint(
    const Caller& /*caller*/, const v1::GetCheckpointRequest& request) {
  std::vector<v1::Checkpoint> found(1);
  ASSIGN_OR_RETURN(found[0], store::ReadCheckpoint(database_, request.id()));
  RETURN_IF_ERROR(store::AddMetricValues(database_, found));
  return found[0];
}

absl::StatusOr<v1::Done> CheckpointService::ControlCheckpoint(
    const Caller& caller, const v1::ControlCheckpointRequest& request) {
  if (!request.has_pin() && !request.remove()) return Invalid("give pin or remove");
  ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, request.id()));
  const std::string& id = checkpoint.location().id();
  if (request.has_pin()) {
    RETURN_IF_ERROR(
        store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
          return store::SetPinned(transaction, id, request.pin());
        }));
    storage_collector_.Wake();
    return v1::Done();
  }
  RETURN_IF_ERROR(Delete(caller, checkpoint));
  return v1::Done();
}

absl::Status CheckpointService::CheckNotResumedFrom(const v1::Checkpoint& checkpoint) {
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ReadJobs(database_, {checkpoint.job_id()}));
  if (!jobs.empty() && !IsFinished(jobs[0].phase()) &&
      jobs[0].latest_checkpoint().id() == checkpoint.location().id())
    return absl::FailedPreconditionError("its job has not finished, and would resume from it");
  return absl::OkStatus();
}

absl::Status CheckpointService::Delete(const Caller& caller, const v1::Checkpoint& checkpoint) {
  RETURN_IF_ERROR(CheckNotResumedFrom(checkpoint));
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::MarkForDeletion(transaction, checkpoint.location().id());
  }));
  storage_collector_.Wake();
  if (!caller.job) quota_.Recount(/*factor=*/5).IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<v1::PruneCheckpointResponse> CheckpointService::PruneFiles(
    const v1::Checkpoint& checkpoint, const v1::PruneCheckpointRequest& request) const {
  v1::StorageRequest storage_request;
  *storage_request.mutable_checkpoint() = checkpoint.location();
  storage_request.set_prune(true);
  *storage_request.mutable_globs() = request.globs();
  v1::PruneCheckpointResponse left;
  const auto add_files = [&](absl::string_view data) {
    v1::FilePieces pieces;
    if (!pieces.ParseFromArray(data.data(), static_cast<int>(data.size())))
      return absl::FailedPreconditionError("the agent cannot prune checkpoints; upgrade it");
    for (const v1::FilePieces::Piece& piece : pieces.pieces()) {
      v1::FileInfo& file = *left.add_files();
      file.set_path(ToText(piece.path()));
      file.set_type(S_ISREG(piece.mode()) ? "file" : S_ISDIR(piece.mode()) ? "folder" : "link");
      file.set_size(std::max<int64_t>(piece.size(), 0));
      file.set_target(ToText(piece.target()));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(dispatcher_.CallStorageNear(checkpoint.agent(), storage_request, add_files));
  return left;
}

absl::StatusOr<v1::PruneCheckpointResponse> CheckpointService::PruneCheckpoint(
    const Caller& caller, const v1::PruneCheckpointRequest& request) {
  RETURN_IF_ERROR(CheckGlobs(request));
  ASSIGN_OR_RETURN(v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, request.id()));
  if (absl::c_linear_search(request.globs(), kWholeCheckpoint)) {
    RETURN_IF_ERROR(Delete(caller, checkpoint));
    return v1::PruneCheckpointResponse();
  }
  RETURN_IF_ERROR(CheckHasFiles(checkpoint, request.id()));
  ASSIGN_OR_RETURN(v1::PruneCheckpointResponse left, PruneFiles(checkpoint, {}));
  const int entries_before = left.files_size();
  if (!request.globs().empty()) {
    RETURN_IF_ERROR(CheckNotResumedFrom(checkpoint));
    RETURN_IF_ERROR(store::CheckCheckpointNotHeld(database_, checkpoint.location().id()));
    ASSIGN_OR_RETURN(left, PruneFiles(checkpoint, request));
  }
  if (left.files().empty()) {
    RETURN_IF_ERROR(Delete(caller, checkpoint));
    return left;
  }
  int64_t bytes = 0;
  for (const v1::FileInfo& file : left.files()) bytes += std::min(file.size(), INT64_MAX - bytes);
  if (left.files_size() < entries_before || bytes < checkpoint.bytes()) checkpoint.set_pruned(true);
  checkpoint.set_bytes(bytes);
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::RecordPruning(transaction, checkpoint);
  }));
  if (!caller.job) quota_.Recount(/*factor=*/5).IgnoreError();
  return left;
}

telemetry::FeedOr<v1::Chunk> CheckpointService::DownloadCheckpoint(
    const Caller& caller, const v1::DownloadCheckpointRequest& request,
    const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, request.id()));
  RETURN_IF_ERROR(CheckHasFiles(checkpoint, request.id()));
  return BeginDownload(call_limits_, caller, wake, [this, checkpoint](const ByteSink& sink) {
    v1::StorageRequest storage_request;
    *storage_request.mutable_checkpoint() = checkpoint.location();
    return dispatcher_.CallStorageNear(checkpoint.agent(), storage_request, sink);
  });
}

}  // namespace drover::service
