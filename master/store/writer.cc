#include "master/store/writer.h"

#include <spdlog/spdlog.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "master/store/batch.h"
#include "master/store/clock.h"
#include "master/store/migrate.h"
#include "master/store/snapshot.h"

namespace drover::store {

Writer::Writer(std::string options, std::string migrations)
    : options_(std::move(options)),
      migrations_(std::move(migrations)),
      name_("drover-leader-" + RandomHex(6)) {}

template <typename Use>
absl::Status Writer::WithLock(Use use) {
  absl::Status status = connection_ ? absl::OkStatus() : Connect();
  if (status.ok() && !locked_) {
    status = TryLock();
    if (status.ok() && !locked_)
      return absl::UnavailableError("another master leads this database");
  }
  if (status.ok()) status = use(*connection_);
  if (!status.ok()) connection_.reset();
  return status;
}

absl::Status Writer::Connect() {
  locked_ = false;
  ASSIGN_OR_RETURN(connection_, Connection::Open(options_, name_));
  // Planning a batch takes several times as long as running it, and its plan never varies.
  RETURN_IF_ERROR(connection_->Run("SET plan_cache_mode = force_generic_plan"));
  RETURN_IF_ERROR(CheckEpoch(*connection_));
  // The server may not have noticed that an earlier session of this master broke. The lock is
  // released only when that session has ended, and by then its last commit has either happened or
  // never will.
  return connection_
      ->Query(R"(
      SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE application_name = $1 AND pid <> pg_backend_pid())",
              {name_})
      .status();
}

absl::Status Writer::TryLock() {
  ASSIGN_OR_RETURN(const Rows locked,
                   connection_->Query("SELECT pg_try_advisory_lock(1685221238, 1)"));
  locked_ = locked.at(0).Boolean(0);
  if (locked_) return absl::OkStatus();
  if (epoch_ != 0) return CheckEpoch(*connection_);
  // A leader that is frozen or cut off still holds the lock, and is recognized by its session
  // staying idle. Time that the server spends on one of the leader's statements does not count as
  // idle.
  ASSIGN_OR_RETURN(const Rows holder, connection_->Query(R"(
      SELECT pid, state_change::text FROM pg_locks JOIN pg_stat_activity USING (pid)
      WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1685221238, 1, 2) AND granted
        AND datname = current_database() AND (state <> 'active' OR wait_event_type = 'Client'))"));
  const auto now = std::chrono::steady_clock::now();
  if (holder.empty() || holder != last_activity_) {
    last_activity_ = holder;
    last_activity_time_ = now;
  }
  if (now - last_activity_time_ < kLease) return absl::OkStatus();
  spdlog::warn("the leader has been silent for {} seconds; taking over", kLease.count());
  return connection_->Query("SELECT pg_terminate_backend($1)", {holder[0].Integer(0)}).status();
}

absl::Status Writer::CheckEpoch(Connection& connection) const {
  if (epoch_ == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Rows rows, connection.Query("SELECT epoch, batch FROM cluster"));
  if (rows.at(0).Integer(0) > epoch_) return absl::AbortedError("another master has taken over");
  if (rows.at(0).Integer(0) < epoch_ || rows.at(0).Integer(1) < batch_) {
    return absl::AbortedError("the database has lost commits that it had confirmed");
  }
  return absl::OkStatus();
}

absl::StatusOr<core::Snapshot> Writer::Lead() {
  core::Snapshot snapshot;
  RETURN_IF_ERROR(WithLock([&](Connection& connection) -> absl::Status {
    // An earlier leader is fenced before any table that it writes is migrated.
    ASSIGN_OR_RETURN(const Rows schema, connection.Query("SELECT to_regclass('cluster') IS NULL"));
    const bool is_new = schema.at(0).Boolean(0);
    if (is_new) RETURN_IF_ERROR(Migrate(connection, migrations_, /*may_upgrade=*/true));
    // After a restore from a dump, nodes and checkpoint storage may have attempts that the dump
    // lacks. Attempt identifiers then skip ahead, so that none is reused.
    ASSIGN_OR_RETURN(const Rows rows, connection.Query(R"(
        UPDATE cluster SET epoch = epoch + 1, home = here,
          last_attempt = last_attempt + CASE WHEN home <> here THEN 10000000 ELSE 0 END
        FROM (SELECT system_identifier || '/' || 'cluster'::regclass::oid here FROM pg_control_system()) server
        RETURNING epoch, batch, signing_key)"));
    for (Rows ended(1); !ended.empty();) {
      ASSIGN_OR_RETURN(ended, connection.Query(R"(
          SELECT pg_terminate_backend(pid) FROM pg_stat_activity
          WHERE application_name = $1 AND datname = current_database())",
                                               {kFencedSessions}));
    }
    if (!is_new) RETURN_IF_ERROR(Migrate(connection, migrations_, /*may_upgrade=*/true));
    ASSIGN_OR_RETURN(snapshot, ReadSnapshot(connection));
    ASSIGN_OR_RETURN(snapshot.clock_jump, MeasureClockJump(connection));
    signing_key_ = rows.at(0).Text(2);
    epoch_ = rows.at(0).Integer(0);
    batch_ = rows.at(0).Integer(1);
    return absl::OkStatus();
  }));
  return snapshot;
}

absl::Status Writer::Commit(const core::Records& changes, const std::function<void()>& progress) {
  return WithLock([&](Connection& connection) -> absl::Status {
    ASSIGN_OR_RETURN(const BatchOutcome outcome,
                     WriteBatch(connection, epoch_, batch_, changes, progress));
    // If the batch was fenced but the epoch is still ours, an earlier try has committed it.
    if (outcome.fenced) RETURN_IF_ERROR(CheckEpoch(connection));
    batch_ = outcome.last_number;
    return absl::OkStatus();
  });
}

absl::Status Writer::Probe() {
  return WithLock([&](Connection& connection) { return CheckEpoch(connection); });
}

}  // namespace drover::store
