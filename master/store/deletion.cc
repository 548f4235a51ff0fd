#include "master/store/deletion.h"

#include "master/store/metric_writer.h"

namespace drover::store {
namespace {

// Inserts the rows of `trash`, from the statement's first three parameters.
constexpr char kPutTrash[] = R"(
  WITH put_trash AS (INSERT INTO trash (job_id, last_reader, agent, record)
    SELECT job_id, 0, agent, record FROM unnest($1::bigint[], $2::text[], $3::bytea[]) given (job_id, agent, record)))";

// The jobs' contexts lose their day of protection, except one that was uploaded again after the job
// ended, which may be about to be used.
constexpr char kDeleteJobs[] = R"(,
  gone AS (DELETE FROM jobs WHERE id = ANY($4) RETURNING id, owner, workspace, spec_digest, end_micros),
  gone_attempts AS (DELETE FROM attempts WHERE job_id = ANY($4) RETURNING *),
  keep_usage AS (
    INSERT INTO deleted_usage AS old
    SELECT hour, used.owner, pool, queue, workspace, min(since), max(until), sum(hours),
      coalesce(sum(hours) FILTER (WHERE on_gpus), 0), count(*) FILTER (WHERE since = start_micros),
      sum(rate * starting_micros), sum(rate * idle_micros), sum(rate * stalled_micros), sum(rate * lost_micros)
    FROM gone_attempts used JOIN gone ON gone.id = job_id,
      generate_series(start_micros / 3600000000, greatest(used.end_micros, start_micros) / 3600000000) hour,
      LATERAL (SELECT greatest(start_micros, hour * 3600000000) since,
        least(greatest(used.end_micros, start_micros), (hour + 1) * 3600000000) AS until) part,
      LATERAL (SELECT slot_millis / 3.6e12::float8 * (until - since) hours) held,
      LATERAL (SELECT hours / greatest(used.end_micros - start_micros, 1) rate) spread
    GROUP BY 1, 2, 3, 4, 5
    ON CONFLICT (hour, owner, pool, queue, workspace) DO UPDATE SET
      start_micros = least(old.start_micros, excluded.start_micros),
      end_micros = greatest(old.end_micros, excluded.end_micros),
      slot_hours = old.slot_hours + excluded.slot_hours, gpu_hours = old.gpu_hours + excluded.gpu_hours,
      attempts = old.attempts + excluded.attempts,
      starting_hours = old.starting_hours + excluded.starting_hours, idle_hours = old.idle_hours + excluded.idle_hours,
      stalled_hours = old.stalled_hours + excluded.stalled_hours, lost_hours = old.lost_hours + excluded.lost_hours),
  names AS (SELECT array_agg('job/' || id) all_of FROM gone),
  drop_metrics AS (DELETE FROM metric_chunks WHERE job_id = ANY($4)),
  drop_latest AS (DELETE FROM job_metrics WHERE job_id = ANY($4)),
  drop_profiles AS (DELETE FROM profiles WHERE job_id = ANY($4)),
  drop_matches AS (DELETE FROM webhook_matches WHERE job_id = ANY($4)),
  drop_notes AS (DELETE FROM notes WHERE about = ANY ((SELECT all_of FROM names)::text[])),
  drop_activity AS (DELETE FROM activity WHERE subject = ANY ((SELECT all_of FROM names)::text[])),
  release AS (UPDATE uploads SET keep_until = now() FROM gone JOIN job_specs ON digest = spec_digest
    WHERE uploads.digest = context AND uploads.owner = gone.owner
      AND keep_until - interval '1 day' <= to_timestamp(end_micros / 1e6))
  UPDATE checkpoints SET reviewed = true, spared = false,
    state = CASE state WHEN 'stored' THEN 'deleting' ELSE state END
  WHERE job_id = ANY($4))";

Params ParamsOf(const std::vector<core::Trash>& trash) {
  Columns<3> columns;
  for (const core::Trash& entry : trash) columns.AddRow(entry.job, entry.agent, entry.request);
  Params params;
  columns.MoveInto(params);
  return params;
}

absl::StatusOr<std::vector<int64_t>> NumbersIn(const absl::StatusOr<Rows>& rows) {
  RETURN_IF_ERROR(rows.status());
  std::vector<int64_t> numbers;
  for (const Row& row : *rows) numbers.push_back(row.Integer(0));
  return numbers;
}

}  // namespace

absl::Status CheckNotHeld(Database& database, const std::vector<int64_t>& jobs) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT id, holder_of(id, false) FROM checkpoints WHERE job_id = ANY($1) AND state = 'stored'
        AND (pinned OR holder_of(id, false) IS NOT NULL) LIMIT 1)",
                                                   {NumbersParam(jobs)}));
  if (rows.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      rows[0].Text(1).empty()
          ? "its checkpoint " + rows[0].Text(0) + " is pinned; see drover checkpoint unpin"
          : rows[0].Text(1) + " needs its checkpoint " + rows[0].Text(0));
}

absl::Status DeleteJobs(Database& database, LogStore& logs, const std::vector<int64_t>& jobs,
                        const std::vector<core::Trash>& trash) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> attempts,
                   NumbersIn(database.Query("SELECT id FROM attempts WHERE job_id = ANY($1)",
                                            {NumbersParam(jobs)})));
  RETURN_IF_ERROR(logs.Drop(database, attempts));
  Params params = ParamsOf(trash);
  params.emplace_back(NumbersParam(jobs));
  return database.Transact([&](Database& transaction) {
    RETURN_IF_ERROR(LockMetrics(transaction, jobs));
    return transaction.Query(absl::StrCat(kPutTrash, kDeleteJobs), params).status();
  });
}

absl::Status DeleteExperiment(Database& database, ExperimentId id) {
  return database
      .Query(R"(
      WITH drop_notes AS (DELETE FROM notes WHERE about = 'experiment/' || $1::bigint),
        drop_spec AS (DELETE FROM experiment_specs WHERE id = $1)
      DELETE FROM experiments WHERE id = $1)",
             {Raw(id)})
      .status();
}

absl::Status PutTrash(Database& database, const std::vector<core::Trash>& trash) {
  return database.Query(absl::StrCat(kPutTrash, " SELECT 1"), ParamsOf(trash)).status();
}

absl::Status DropFiles(Database& database, const v1::Job& job,
                       const std::vector<core::Trash>& trash) {
  Params params = ParamsOf(trash);
  params.insert(params.end(), {job.id(), BytesParam(job.SerializeAsString())});
  return database
      .Query(
          absl::StrCat(
              kPutTrash,
              " UPDATE jobs SET record = $5, file_bytes = 0, files_dropped = true WHERE id = $4"),
          params)
      .status();
}

absl::StatusOr<std::vector<int64_t>> ExpiredJobs(Database& database, absl::Time time,
                                                 bool for_files, int64_t after) {
  return NumbersIn(database.Query(
      absl::StrCat("SELECT id FROM jobs WHERE id > $1 AND NOT live AND end_micros <= $2 AND ",
                   for_files ? "NOT files_dropped AND NOT EXISTS (SELECT FROM experiments WHERE id "
                               "= experiment_id AND live)"
                             : "experiment_id = 0",
                   " ORDER BY id LIMIT 200"),
      {after, absl::ToUnixMicros(time)}));
}

}  // namespace drover::store
