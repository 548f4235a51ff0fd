#include "master/store/batch.h"

#include <nlohmann/json.hpp>

#include <functional>
#include <tuple>

#include "common/limits.h"
#include "common/reference.h"
#include "common/text.h"
#include "common/time.h"

namespace drover::store {
namespace {

// A usual batch is one statement, so it costs one round trip and one flush. Every part depends on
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

constexpr size_t kBatchParams = 66;
// PostgreSQL takes no message above 1 GB, and needs several times its size to work on one.
constexpr size_t kStatementBytes = 16 * limits::kMiB;

// Gathers tables in the statement's order, and sends them whenever there is enough for one.
class Statements {
 public:
  Statements(Connection& connection, int64_t epoch, int64_t last_number, core::Counters counters,
             const std::function<void()>& progress)
      : connection_(connection), progress_(progress), outcome_{.last_number = last_number} {
    for (const int64_t value :
         {epoch, last_number, counters.job, counters.experiment, counters.attempt})
      params_.push_back(absl::StrCat(value));
  }

  // It has one array parameter for each value that `row` returns.
  template <typename Records, typename MakeRow>
  void AddTable(const Records& records, MakeRow row) {
    using Cells = decltype(row(records.begin()->first, records.begin()->second));
    Columns<std::tuple_size_v<Cells>> columns;
    for (const auto& [key, record] : records) {
      if (bytes_ + columns.bytes() > kStatementBytes) {
        const size_t first = params_.size();
        std::exchange(columns, {}).MoveInto(params_);
        if (!std::exchange(several_, true)) status_ = connection_.Run("BEGIN");
        Send();
        params_.resize(kFenceParams);
        params_.resize(first, "{}");
        bytes_ = 0;
      }
      std::apply([&](const auto&... cells) { columns.AddRow(cells...); }, row(key, record));
    }
    bytes_ += columns.bytes();
    columns.MoveInto(params_);
  }

  absl::StatusOr<BatchOutcome> Finish() {
    Send();
    RETURN_IF_ERROR(status_);
    if (several_) RETURN_IF_ERROR(connection_.Run("COMMIT"));
    return outcome_;
  }

 private:
  static constexpr size_t kFenceParams = 5;

  void Send() {
    params_[1] = absl::StrCat(++outcome_.last_number);
    if (!status_.ok() || outcome_.fenced) return;
    params_.resize(kBatchParams, "{}");
    const absl::StatusOr<Rows> passed = connection_.Query(kCommitBatch, params_);
    status_ = passed.status();
    progress_();
    outcome_.fenced = passed.ok() && passed->at(0).Integer(0) == 0;
  }

  Connection& connection_;
  const std::function<void()>& progress_;
  BatchOutcome outcome_;
  Params params_;
  size_t bytes_ = 0;
  bool several_ = false;
  absl::Status status_;
};

void AddTables(Statements& batch, const core::Records& changes) {
  using std::cref;
  using std::make_tuple;
  batch.AddTable(changes.jobs, [](JobId id, const v1::Job& job) {
    return make_tuple(Raw(id), job.trial().experiment_id(), job.pool(), job.queue(), job.owner(),
                      job.workspace(), PhaseName(job.phase()),
                      !IsFinished(job.phase()) || job.lingering(), job.spec_digest(), cref(job));
  });
  batch.AddTable(changes.attempts, [](AttemptId id, const v1::Attempt& attempt) {
    return make_tuple(Raw(id), attempt.job_id(), attempt.agent(), attempt.owner(), attempt.pool(),
                      attempt.queue(), int64_t{attempt.slot_millis()}, attempt.on_gpus(),
                      absl::ToUnixMicros(FromProto(attempt.create_time())),
                      absl::ToUnixMicros(FromProto(attempt.end_time())), !attempt.has_exit(),
                      cref(attempt));
  });
  batch.AddTable(changes.experiments, [](ExperimentId id, const v1::Experiment& experiment) {
    return make_tuple(Raw(id), experiment.pool(), experiment.queue(), experiment.owner(),
                      experiment.workspace(), PhaseName(experiment.phase()),
                      !IsFinished(experiment.phase()), cref(experiment));
  });
  const auto by_name = [](const std::string& name, const auto& record) {
    return make_tuple(name, cref(record));
  };
  batch.AddTable(changes.agents, by_name);
  batch.AddTable(changes.checkpoints, [](const std::string& id, const v1::Checkpoint& checkpoint) {
    return make_tuple(id, checkpoint.job_id(), checkpoint.experiment_id(), checkpoint.attempt_id(),
                      checkpoint.report_offset(), checkpoint.location().step(), cref(checkpoint),
                      IsUuid(checkpoint.location().name()) ? checkpoint.location().name() : "");
  });
  batch.AddTable(changes.job_specs, [](const std::string& digest, const auto& spec) {
    return make_tuple(digest, LabelsOf(*spec),
                      int64_t{spec->has_log_retention_days() ? spec->log_retention_days() : -2},
                      spec->name(), cref(*spec));
  });
  batch.AddTable(changes.experiment_specs, [](ExperimentId id, const auto& spec) {
    return make_tuple(Raw(id), LabelsOf(spec->trial()), spec->searcher().metric(),
                      spec->trial().name(), cref(*spec));
  });
  const auto by_two_names = [](const auto& key, const auto& record) {
    return make_tuple(key.first, key.second, cref(record));
  };
  batch.AddTable(changes.receipts, by_two_names);
  batch.AddTable(changes.queues, by_two_names);
  batch.AddTable(changes.past_usage, by_two_names);
  batch.AddTable(changes.objects, by_name);
}

}  // namespace

absl::StatusOr<BatchOutcome> WriteBatch(Connection& connection, int64_t epoch, int64_t last_number,
                                        const core::Records& changes,
                                        const std::function<void()>& progress) {
  Statements batch(connection, epoch, last_number, changes.counters, progress);
  AddTables(batch, changes);
  return batch.Finish();
}

}  // namespace drover::store
