#pragma once

#include "master/authz/concurrency_limiter.h"
#include "master/authz/storage_quota.h"
#include "master/backends/agents/command_dispatcher.h"
#include "master/background/storage_collector.h"
#include "master/service/router.h"
#include "master/store/database.h"

namespace drover::service {

// Lists, pins, prunes, deletes and downloads checkpoints.
class CheckpointService {
 public:
  CheckpointService(Router& router, store::Database& database,
                    const backends::CommandDispatcher& dispatcher, authz::CallLimits& call_limits,
                    authz::StorageQuota& quota, background::StorageCollector& storage_collector);

  absl::StatusOr<v1::ListCheckpointsResponse> ListCheckpoints(
      const Caller& caller, const v1::ListCheckpointsRequest& request);
  absl::StatusOr<v1::Checkpoint> GetCheckpoint(const Caller& caller,
                                               const v1::GetCheckpointRequest& request);
  absl::StatusOr<v1::Done> ControlCheckpoint(const Caller& caller,
                                             const v1::ControlCheckpointRequest& request);
  absl::StatusOr<v1::PruneCheckpointResponse> PruneCheckpoint(
      const Caller& caller, const v1::PruneCheckpointRequest& request);
  telemetry::FeedOr<v1::Chunk> DownloadCheckpoint(const Caller& caller,
                                                  const v1::DownloadCheckpointRequest& request,
                                                  const telemetry::Wake& wake);

 private:
  absl::Status CheckNotResumedFrom(const v1::Checkpoint& checkpoint);
  absl::Status Delete(const Caller& caller, const v1::Checkpoint& checkpoint);
  // Has an agent delete what the request's globs match. Returns what is left.
  absl::StatusOr<v1::PruneCheckpointResponse> PruneFiles(
      const v1::Checkpoint& checkpoint, const v1::PruneCheckpointRequest& request) const;

  store::Database& database_;
  const backends::CommandDispatcher& dispatcher_;
  authz::CallLimits& call_limits_;
  authz::StorageQuota& quota_;
  background::StorageCollector& storage_collector_;
};

}  // namespace drover::service
