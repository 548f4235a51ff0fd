#pragma once

#include "master/authz/storage_quota.h"
#include "master/engine/engine.h"
#include "master/service/router.h"
#include "master/store/database.h"
#include "master/store/logs.h"
#include "master/telemetry/watch_broadcaster.h"

namespace drover::service {

// Records trials that run outside the cluster.
class UnmanagedService {
 public:
  UnmanagedService(Router& router, store::Database& database, store::LogStore& logs,
                   engine::Engine& engine, telemetry::WatchBroadcaster& broadcaster,
                   authz::StorageQuota& quota);

  absl::StatusOr<v1::Job> AddTrial(const Caller& caller, const v1::AddTrialRequest& request);
  absl::StatusOr<v1::Done> Track(const Caller& caller, const v1::TrackRequest& request);

 private:
  absl::Status StartRun(JobId id);
  absl::Status AppendLog(AttemptId attempt, const std::string& log);

  store::Database& database_;
  store::LogStore& logs_;
  engine::Engine& engine_;
  telemetry::WatchBroadcaster& broadcaster_;
  authz::StorageQuota& quota_;

  // An unmanaged trial has no log or report file, so the master assigns the offsets of its output
  // and entries, under one of these, which the attempt's identifier picks.
  struct Appender {
    std::mutex mutex;
    int64_t last_offset = 0;
  };
  std::array<Appender, 64> appenders_;
};

}  // namespace drover::service
