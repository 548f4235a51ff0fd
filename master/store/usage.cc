#include "master/store/usage.h"

#include <absl/algorithm/container.h>

#include "common/base/time.h"

namespace drover::store {
namespace {

// A row of `deleted_usage` counts as spread evenly between its start and its end.
constexpr char kUsage[] = R"(
  SELECT CASE WHEN $3 THEN owner END, CASE WHEN $4 THEN queue END, CASE WHEN $5 THEN pool END,
    sum(slot_hours), sum(gpu_hours), sum(attempts)::bigint
  FROM (
    SELECT owner, queue, pool, hours slot_hours, CASE WHEN on_gpus THEN hours ELSE 0 END gpu_hours, 1 attempts
    FROM attempts, LATERAL (SELECT slot_millis / 3.6e12::float8 * greatest(
      CASE WHEN live THEN $2 ELSE least(end_micros, $2) END - greatest(start_micros, $1), 0) hours) held
    WHERE (live OR (NOT live AND end_micros > $1)) AND start_micros < $2
      AND ($6 OR (SELECT workspace FROM jobs WHERE id = job_id) = ANY($7))
    UNION ALL
    SELECT owner, queue, pool, slot_hours * share, gpu_hours * share, attempts
    FROM deleted_usage, LATERAL (SELECT (least(end_micros, $2) - greatest(start_micros, $1))::float8
      / greatest(end_micros - start_micros, 1) AS share) part
    WHERE end_micros > $1 AND start_micros < $2 AND ($6 OR workspace = ANY($7))) used
  GROUP BY 1, 2, 3 ORDER BY 4 DESC, 1, 2, 3)";

// A note that a task has written counts for the owner of the task's job.
constexpr char kStoredBytes[] = R"(
  SELECT owner, least(sum(in_database), 1e18)::bigint, least(sum(in_storage), 1e18)::bigint FROM (
    SELECT owner, bytes in_database, 0::bigint in_storage FROM uploads
    UNION ALL SELECT CASE WHEN owner LIKE 'job/%'
      THEN (SELECT owner FROM jobs WHERE id = substr(all_notes.owner, 5)::bigint) ELSE owner END,
    bytes + octet_length(key), 0 FROM all_notes
    UNION ALL SELECT owner, octet_length(record) + CASE WHEN logs_dropped THEN 0
      WHEN live OR agent = '' THEN coalesce((SELECT max(end_offset) FROM logs WHERE attempt_id = id), 0)
      ELSE log_bytes END, 0
      FROM attempts
    UNION ALL SELECT owner, octet_length(record), file_bytes FROM jobs
    UNION ALL SELECT owner, octet_length(record), 0 FROM objects
    UNION ALL SELECT owner, octet_length(spec), 0
      FROM (SELECT DISTINCT owner, spec_digest digest FROM jobs) used JOIN job_specs USING (digest)
    UNION ALL SELECT owner, octet_length(spec), 0 FROM experiments JOIN experiment_specs USING (id)
    UNION ALL SELECT owner, $1 * points, 0 FROM metric_blocks JOIN jobs ON id = job_id
    UNION ALL SELECT owner, $1 * (SELECT count(*) FROM metrics WHERE job_id = unmanaged.job_id
        AND attempt_id = id AND kind = 'validation'), 0 FROM attempts unmanaged WHERE agent = ''
    UNION ALL SELECT owner, 0, bytes FROM checkpoints WHERE state = 'stored'
  ) stored WHERE owner <> '' GROUP BY 1)";

}  // namespace

absl::StatusOr<v1::GetUsageResponse> ReadUsage(Database& database,
                                               const v1::GetUsageRequest& request,
                                               const Scope& scope) {
  Params params = {absl::ToUnixMicros(FromProto(request.since())),
                   absl::ToUnixMicros(FromProto(request.until()))};
  for (const char* key : {"user", "queue", "pool"}) {
    params.emplace_back(absl::c_linear_search(request.group_by(), key));
  }
  params.insert(params.end(), {!scope, TextsParam(scope.value_or(std::vector<std::string>()))});
  ASSIGN_OR_RETURN(const Rows rows, database.Query(kUsage, params));
  v1::GetUsageResponse response;
  for (const Row& row : rows) {
    v1::Usage& usage = *response.add_rows();
    usage.set_user(row.Text(0));
    usage.set_queue(row.Text(1));
    usage.set_pool(row.Text(2));
    usage.set_slot_hours(row.Real(3));
    usage.set_gpu_hours(row.Real(4));
    usage.set_attempts(row.Integer(5));
  }
  return response;
}

absl::StatusOr<StoredByUser> CountStoredBytes(Database& database) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(kStoredBytes, {kBytesPerMetricValue}));
  StoredByUser by_user;
  for (const Row& row : rows) {
    v1::StoredBytes& stored = by_user[row.Text(0)];
    stored.set_user(row.Text(0));
    stored.set_database_bytes(row.Integer(1));
    stored.set_storage_bytes(row.Integer(2));
  }
  return by_user;
}

}  // namespace drover::store
