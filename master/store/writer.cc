#include "master/store/writer.h"

#include <nlohmann/json.hpp>
#include <spdlog/spdlog.h>

#include "common/digest.h"
#include "common/reference.h"
#include "common/status.h"
#include "common/text.h"
#include "common/time.h"
#include "master/store/migrate.h"
#include "master/store/snapshot.h"

namespace drover::store {
namespace {

// A whole batch is one statement, so it costs one round trip and one flush. Every part depends on
// `fence`, which is empty if this master was deposed or the batch is already there.
constexpr char kCommitBatch[] = R"(
  WITH fence AS (
    UPDATE cluster SET batch = $2, last_job = $3, last_experiment = $4, last_attempt = $5
    WHERE only_row AND epoch = $1 AND batch = $2::bigint - 1 RETURNING 1
  ), put_jobs AS (
    INSERT INTO jobs (id, experiment_id, pool, queue, owner, workspace, phase, live, spec_digest, record)
    SELECT given.* FROM fence, unnest($6::bigint[], $7::bigint[], $8::text[], $9::text[], $10::text[],
      $11::text[], $12::text[], $13::boolean[], $14::text[], $15::bytea[]) given
    ON CONFLICT (id) DO UPDATE SET pool = excluded.pool, queue = excluded.queue,
      phase = excluded.phase, live = excluded.live, spec_digest = excluded.spec_digest,
      record = excluded.record
  ), put_attempts AS (
    INSERT INTO attempts (id, job_id, agent, owner, pool, queue, slot_millis, on_gpus, start_micros,
      end_micros, live, record)
    SELECT given.* FROM fence, unnest($16::bigint[], $17::bigint[], $18::text[], $19::text[],
      $20::text[], $21::text[], $22::integer[], $23::boolean[], $24::bigint[], $25::bigint[],
      $26::boolean[], $27::bytea[]) given
    ON CONFLICT (id) DO UPDATE
    SET end_micros = excluded.end_micros, live = excluded.live, record = excluded.record
  ), put_experiments AS (
    INSERT INTO experiments (id, pool, queue, owner, workspace, phase, live, record)
    SELECT given.* FROM fence, unnest($28::bigint[], $29::text[], $30::text[], $31::text[],
      $32::text[], $33::text[], $34::boolean[], $35::bytea[]) given
    ON CONFLICT (id) DO UPDATE SET pool = excluded.pool, queue = excluded.queue,
      phase = excluded.phase, live = excluded.live, record = excluded.record
  ), given_agents AS (
    SELECT given.* FROM fence, unnest($36::text[], $37::bytea[]) given (name, record)
  ), put_agents AS (
    INSERT INTO agents (name, record) SELECT * FROM given_agents WHERE record <> ''
    ON CONFLICT (name) DO UPDATE SET record = excluded.record
  ), drop_agents AS (
    DELETE FROM agents WHERE name = ANY (ARRAY (SELECT name FROM given_agents WHERE record = ''))
  ), put_checkpoints AS (
    INSERT INTO checkpoints (id, job_id, experiment_id, attempt_id, report_offset, step, record, alias)
    SELECT given.* FROM fence, unnest($38::text[], $39::bigint[], $40::bigint[], $41::bigint[],
      $42::bigint[], $43::bigint[], $44::bytea[], $45::text[]) given
    ORDER BY 4, 5
    ON CONFLICT (id) DO UPDATE
    SET report_offset = excluded.report_offset, step = excluded.step, record = excluded.record
  ), put_job_specs AS (
    INSERT INTO job_specs (digest, labels, log_retention_days, name, spec)
    SELECT given.* FROM fence, unnest($46::text[], $47::jsonb[], $48::integer[], $49::text[],
      $50::bytea[]) given
    ON CONFLICT DO NOTHING
  ), put_experiment_specs AS (
    INSERT INTO experiment_specs (id, labels, metric, name, spec)
    SELECT given.* FROM fence, unnest($51::bigint[], $52::jsonb[], $53::text[], $54::text[],
      $55::bytea[]) given
    ON CONFLICT (id) DO UPDATE SET spec = excluded.spec
  ), put_receipts AS (
    INSERT INTO receipts (owner, key, record)
    SELECT given.* FROM fence, unnest($56::text[], $57::text[], $58::bytea[]) given
    ON CONFLICT DO NOTHING
  ), put_queues AS (
    INSERT INTO queues (pool, name, record)
    SELECT given.* FROM fence, unnest($59::text[], $60::text[], $61::bytea[]) given
    ON CONFLICT (pool, name) DO UPDATE SET record = excluded.record
  ), put_past_usage AS (
    INSERT INTO past_usage (pool, owner, record)
    SELECT given.* FROM fence, unnest($62::text[], $63::text[], $64::bytea[]) given
    ON CONFLICT (pool, owner) DO UPDATE SET record = excluded.record
  ), given_objects AS (
    SELECT given.* FROM fence, unnest($65::text[], $66::bytea[]) given (key, record)
  ), put_objects AS (
    INSERT INTO objects (key, record) SELECT * FROM given_objects WHERE record <> ''
    ON CONFLICT (key) DO UPDATE SET record = excluded.record
  ), drop_objects AS (
    DELETE FROM objects WHERE key = ANY (ARRAY (SELECT key FROM given_objects WHERE record = ''))
  )
  SELECT count(*) FROM fence)";

std::string LabelsOf(const v1::JobSpec& spec) {
  return nlohmann::json(std::vector<std::string>(spec.labels().begin(), spec.labels().end()))
      .dump();
}

// Adds one array parameter for each value that `row` returns.
template <typename Records, typename MakeRow>
void AddTable(Params& params, const Records& records, MakeRow row) {
  using Cells = decltype(row(records.begin()->first, records.begin()->second));
  Columns<std::tuple_size_v<Cells>> columns;
  for (const auto& [key, record] : records) {
    std::apply([&](const auto&... cells) { columns.AddRow(cells...); }, row(key, record));
  }
  columns.MoveInto(params);
}

void AddTables(Params& params, const core::Records& changes) {
  using std::cref;
  using std::make_tuple;
  AddTable(params, changes.jobs, [](JobId id, const v1::Job& job) {
    return make_tuple(Raw(id), job.trial().experiment_id(), job.pool(), job.queue(), job.owner(),
                      job.workspace(), PhaseName(job.phase()),
                      !IsFinished(job.phase()) || job.lingering(), job.spec_digest(), cref(job));
  });
  AddTable(params, changes.attempts, [](AttemptId id, const v1::Attempt& attempt) {
    return make_tuple(Raw(id), attempt.job_id(), attempt.agent(), attempt.owner(), attempt.pool(),
                      attempt.queue(), int64_t{attempt.slot_millis()}, attempt.on_gpus(),
                      absl::ToUnixMicros(FromProto(attempt.create_time())),
                      absl::ToUnixMicros(FromProto(attempt.end_time())), !attempt.has_exit(),
                      cref(attempt));
  });
  AddTable(params, changes.experiments, [](ExperimentId id, const v1::Experiment& experiment) {
    return make_tuple(Raw(id), experiment.pool(), experiment.queue(), experiment.owner(),
                      experiment.workspace(), PhaseName(experiment.phase()),
                      !IsFinished(experiment.phase()), cref(experiment));
  });
  const auto by_name = [](const std::string& name, const auto& record) {
    return make_tuple(name, cref(record));
  };
  AddTable(params, changes.agents, by_name);
  AddTable(
      params, changes.checkpoints, [](const std::string& id, const v1::Checkpoint& checkpoint) {
        return make_tuple(id, checkpoint.job_id(), checkpoint.experiment_id(),
                          checkpoint.attempt_id(), checkpoint.report_offset(),
                          checkpoint.location().step(), cref(checkpoint),
                          IsUuid(checkpoint.location().name()) ? checkpoint.location().name() : "");
      });
  AddTable(params, changes.job_specs, [](const std::string& digest, const auto& spec) {
    return make_tuple(digest, LabelsOf(*spec),
                      int64_t{spec->has_log_retention_days() ? spec->log_retention_days() : -2},
                      spec->name(), cref(*spec));
  });
  AddTable(params, changes.experiment_specs, [](ExperimentId id, const auto& spec) {
    return make_tuple(Raw(id), LabelsOf(spec->trial()), spec->searcher().metric(),
                      spec->trial().name(), cref(*spec));
  });
  const auto by_two_names = [](const auto& key, const auto& record) {
    return make_tuple(key.first, key.second, cref(record));
  };
  AddTable(params, changes.receipts, by_two_names);
  AddTable(params, changes.queues, by_two_names);
  AddTable(params, changes.past_usage, by_two_names);
  AddTable(params, changes.objects, by_name);
}

}  // namespace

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
  RETURN_IF_ERROR(CheckEpoch(*connection_));
  // The server may not have noticed that an earlier session of this master broke. The lock comes
  // free only when that session has ended, and then its last commit has happened or never will.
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
  locked_ = locked.at(0).Text(0) == "t";
  if (locked_) return absl::OkStatus();
  if (epoch_ != 0) return CheckEpoch(*connection_);
  // A leader that is frozen or cut off still holds the lock, and shows by doing nothing. While the
  // server works on a statement of the leader's, that is not the leader's doing.
  ASSIGN_OR_RETURN(const Rows holder, connection_->Query(R"(
      SELECT pid, state_change FROM pg_locks JOIN pg_stat_activity USING (pid)
      WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1685221238, 1, 2) AND granted
        AND datname = current_database() AND (state <> 'active' OR wait_event_type = 'Client'))"));
  const auto now = std::chrono::steady_clock::now();
  if (holder.empty() || holder[0].cells != last_sign_) {
    last_sign_ = holder.empty() ? Params() : holder[0].cells;
    last_sign_time_ = now;
  }
  if (now - last_sign_time_ < kLease) return absl::OkStatus();
  spdlog::warn("the leader has been silent for {} seconds; taking over", kLease.count());
  return connection_->Query("SELECT pg_terminate_backend($1)", {last_sign_[0]}).status();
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
    RETURN_IF_ERROR(Migrate(connection, migrations_, /*may_upgrade=*/true));
    // After a restore, nodes and checkpoint storage still have attempts that the dump lacks.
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
    ASSIGN_OR_RETURN(snapshot, ReadSnapshot(connection));
    signing_key_ = rows.at(0).Text(2);
    epoch_ = rows.at(0).Integer(0);
    batch_ = rows.at(0).Integer(1);
    return absl::OkStatus();
  }));
  return snapshot;
}

absl::Status Writer::Commit(const core::Records& changes) {
  Params params;
  for (const int64_t value : {epoch_, batch_ + 1, changes.counters.job, changes.counters.experiment,
                              changes.counters.attempt}) {
    params.push_back(absl::StrCat(value));
  }
  AddTables(params, changes);
  return WithLock([&](Connection& connection) -> absl::Status {
    ASSIGN_OR_RETURN(const Rows passed, connection.Query(kCommitBatch, params));
    // Held back at the fence while the epoch is still ours: an earlier try went through.
    if (passed.at(0).Integer(0) == 0) RETURN_IF_ERROR(CheckEpoch(connection));
    ++batch_;
    return absl::OkStatus();
  });
}

absl::Status Writer::Probe() {
  return WithLock([&](Connection& connection) { return CheckEpoch(connection); });
}

}  // namespace drover::store
