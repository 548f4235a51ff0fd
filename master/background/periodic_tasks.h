#pragma once

#include <absl/time/clock.h>

#include <thread>

#include "common/base/reloadable.h"
#include "master/auth/external_sessions.h"
#include "master/authz/storage_quota.h"
#include "master/background/job_deleter.h"
#include "master/config/master_config.h"
#include "master/engine/engine.h"
#include "master/store/database.h"
#include "master/store/logs.h"
#include "master/telemetry/activity_recorder.h"

namespace drover::background {

// Runs the leader's periodic work on a thread of its own: recording activity and the clock's
// offset, summing usage, counting what users have stored, applying retention, and polling for
// invalidated external tokens.
class PeriodicTasks {
 public:
  PeriodicTasks(const Reloadable<config::MasterConfig>& config, store::Database& database,
                store::LogStore& logs, auth::ExternalSessions& external, engine::Engine& engine,
                telemetry::ActivityRecorder& activity, authz::StorageQuota& quota,
                JobDeleter& deleter)
      : config_(config),
        database_(database),
        logs_(logs),
        external_(external),
        engine_(engine),
        activity_(activity),
        quota_(quota),
        deleter_(deleter) {}

 private:
  void Run(const std::stop_token& stop);
  void RecordClockIfDue(absl::Time now);
  void ApplyRetentionIfDue(absl::Time now);

  const Reloadable<config::MasterConfig>& config_;
  store::Database& database_;
  store::LogStore& logs_;
  auth::ExternalSessions& external_;
  engine::Engine& engine_;
  telemetry::ActivityRecorder& activity_;
  authz::StorageQuota& quota_;
  JobDeleter& deleter_;

  // How far the wall clock was ahead of the steady clock when the offset was last stored.
  absl::Duration clock_lead_;
  absl::Time clock_recorded_ = absl::InfinitePast();
  absl::Time retention_applied_ = absl::Now();
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace drover::background
