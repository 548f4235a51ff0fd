#pragma once

#include "common/base/reloadable.h"
#include "common/model/reference.h"
#include "master/authz/storage_quota.h"
#include "master/background/garbage_collector.h"
#include "master/background/storage_collector.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"
#include "master/store/logs.h"

namespace drover::background {

// Deletes finished work from the database, and leaves its files for the StorageCollector.
// Thread-safe.
class JobDeleter {
 public:
  JobDeleter(const Reloadable<config::MasterConfig>& config, std::string cluster_id,
             store::Database& database, store::LogStore& logs, engine::Engine& engine,
             authz::StorageQuota& quota, StorageCollector& storage_collector,
             GarbageCollector& garbage)
      : config_(config),
        cluster_id_(std::move(cluster_id)),
        database_(database),
        logs_(logs),
        engine_(engine),
        quota_(quota),
        storage_collector_(storage_collector),
        garbage_(garbage) {}

  // These two refuse work that has not finished, or whose checkpoints are held by something else.
  absl::Status DeleteJob(JobId id, const store::AuditHandle& audit);
  absl::Status DeleteExperiment(ExperimentId id, const store::AuditHandle& audit);

  // Deletes the event files that a finished job, or an experiment's trials, have written to the
  // folder "tensorboard" of DROVER_CHECKPOINT_DIR.
  absl::Status DeleteEvents(Reference work, const store::AuditHandle& audit);

  // Deletes the jobs, and the jobs' files, that are older than the master's `retention_policy`
  // allows.
  absl::Status ExpireJobs(absl::Time now);

 private:
  absl::StatusOr<v1::ListHistoryResponse> ReadWithDetails(const std::vector<int64_t>& ids);
  absl::Status DeleteFinished(const std::vector<int64_t>& ids, const store::AuditHandle& audit);
  absl::Status ExpireFiles(const std::vector<int64_t>& ids);
  absl::Status DeleteExpired(std::vector<int64_t> ids);
  void CleanUp();

  const Reloadable<config::MasterConfig>& config_;
  const std::string cluster_id_;
  store::Database& database_;
  store::LogStore& logs_;
  engine::Engine& engine_;
  authz::StorageQuota& quota_;
  StorageCollector& storage_collector_;
  GarbageCollector& garbage_;
};

}  // namespace drover::background
