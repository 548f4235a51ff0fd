#include "master/service/checkpoint_service.h"

#include "master/service/pushed_feed.h"
#include "master/service/requests.h"
#include "master/store/checkpoints.h"

namespace drover::service {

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
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                   store::ReadJobs(database_, {checkpoint.job_id()}));
  if (!jobs.empty() && !IsFinished(jobs[0].phase()) && jobs[0].latest_checkpoint().id() == id)
    return absl::FailedPreconditionError("its job has not finished, and would resume from it");
  RETURN_IF_ERROR(store::CommitAudited(database_, caller.audit, [&](store::Database& transaction) {
    return store::MarkForDeletion(transaction, id);
  }));
  storage_collector_.Wake();
  if (!caller.job) quota_.Recount(/*factor=*/5).IgnoreError();
  return v1::Done();
}

telemetry::FeedOr<v1::Chunk> CheckpointService::DownloadCheckpoint(
    const Caller& caller, const v1::DownloadCheckpointRequest& request,
    const telemetry::Wake& wake) {
  ASSIGN_OR_RETURN(const v1::Checkpoint checkpoint, store::ReadCheckpoint(database_, request.id()));
  if (checkpoint.state() == v1::CHECKPOINT_STATE_INCOMPLETE)
    return absl::FailedPreconditionError("checkpoint " + request.id() +
                                         " lacks the shards of some tasks");
  if (checkpoint.state() != v1::CHECKPOINT_STATE_STORED)
    return absl::FailedPreconditionError(
        "checkpoint " + request.id() +
        " was deleted, by hand or under its experiment's save_* settings");
  if (checkpoint.agent().empty())
    return absl::FailedPreconditionError(
        "its trial is unmanaged, so the cluster does not have its files");
  return BeginDownload(call_limits_, caller, wake, [this, checkpoint](const ByteSink& sink) {
    v1::StorageRequest storage_request;
    *storage_request.mutable_checkpoint() = checkpoint.location();
    return dispatcher_.CallStorageNear(checkpoint.agent(), storage_request, sink);
  });
}

}  // namespace drover::service
