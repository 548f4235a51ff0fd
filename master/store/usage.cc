#include "master/store/usage.h"

#include <absl/algorithm/container.h>
#include <absl/time/clock.h>

#include "common/base/time.h"

namespace drover::store {
namespace {

// What the attempt `used` has used between $1 and $2. Its waste counts as spread evenly over its
// time. $3 is now.
constexpr char kHoursOfAttempt[] = R"(
  LATERAL (SELECT CASE WHEN used.live AND used.end_micros = 0 THEN $3::bigint ELSE used.end_micros END
    AS until) span,
  LATERAL (SELECT slot_millis / 3.6e12::float8
      * greatest(least(until, $2::bigint) - greatest(used.start_micros, $1::bigint), 0) slot_hours,
    greatest(until - greatest(waste_since_micros, used.start_micros), 0) growing) held,
  LATERAL (SELECT slot_hours / greatest(until - used.start_micros, 1) rate) spread,
  LATERAL (SELECT CASE WHEN on_gpus THEN slot_hours ELSE 0 END gpu_hours,
    rate * (starting_micros + CASE current_waste WHEN 'starting' THEN growing ELSE 0 END) starting,
    rate * (idle_micros + CASE current_waste WHEN 'idle' THEN growing ELSE 0 END) idle,
    rate * (stalled_micros + CASE current_waste WHEN 'stalled' THEN growing ELSE 0 END) stalled,
    rate * lost_micros lost) hours)";

// A block's sums are used if they are current and wholly within the period, and the result is not
// by job or agent. The attempts of the other blocks are read one by one. A row of `deleted_usage`
// counts as spread evenly between its start and its end.
const std::string& UsageSql() {
  static const std::string kSql = absl::StrCat(R"(
  WITH unsummed AS MATERIALIZED (
    SELECT block FROM stale_usage
    UNION SELECT block FROM usage_sums WHERE end_micros > $1 AND start_micros < $2
      AND (start_micros <= $1 OR end_micros >= $2 OR $9 OR $10))
  SELECT CASE WHEN $4 THEN owner END, CASE WHEN $5 THEN queue END, CASE WHEN $6 THEN pool END,
    CASE WHEN $9 THEN job_id ELSE 0 END, CASE WHEN $10 THEN agent END,
    sum(slot_hours), sum(gpu_hours), sum(attempts)::bigint, sum(starting), sum(idle), sum(stalled), sum(lost)
  FROM (
    SELECT owner, queue, pool, job_id, agent, slot_hours, gpu_hours, 1 attempts, starting, idle, stalled, lost
    FROM (SELECT * FROM attempts WHERE live
          UNION ALL SELECT ended.* FROM unsummed, LATERAL (SELECT * FROM attempts
            WHERE id >= block * 1024 AND id < (block + 1) * 1024 OFFSET 0) ended
          WHERE NOT live AND end_micros > $1) used,)",
                                               kHoursOfAttempt, R"(
    WHERE start_micros < $2 AND ($7 OR (SELECT workspace FROM jobs WHERE id = job_id) = ANY($8))
    UNION ALL
    SELECT owner, queue, pool, 0, '', slot_hours, gpu_hours, attempts,
      starting_hours, idle_hours, stalled_hours, lost_hours
    FROM usage_sums WHERE end_micros > $1 AND start_micros < $2 AND ($7 OR workspace = ANY($8))
      AND block NOT IN (SELECT block FROM unsummed)
    UNION ALL
    SELECT owner, queue, pool, 0, '', slot_hours * share, gpu_hours * share, attempts,
      starting_hours * share, idle_hours * share, stalled_hours * share, lost_hours * share
    FROM deleted_usage, LATERAL (SELECT (least(end_micros, $2) - greatest(start_micros, $1))::float8
      / greatest(end_micros - start_micros, 1) AS share) part
    WHERE end_micros > $1 AND start_micros < $2 AND ($7 OR workspace = ANY($8))) parts
  GROUP BY 1, 2, 3, 4, 5 ORDER BY 6 DESC, 1, 2, 3, 4, 5 LIMIT CASE WHEN $9 THEN 1000 END)");
  return kSql;
}

constexpr int kBlocksPerRefresh = 32;

// It sees one snapshot, so the marks of changes that it does not see stay.
const std::string& RefreshSql() {
  static const std::string kSql = absl::StrCat(R"(
  WITH chosen AS MATERIALIZED (SELECT DISTINCT block FROM stale_usage ORDER BY block LIMIT $4),
    unmarked AS (DELETE FROM stale_usage WHERE block = ANY (ARRAY (SELECT block FROM chosen))),
    dropped AS (DELETE FROM usage_sums WHERE block = ANY (ARRAY (SELECT block FROM chosen))),
    summed AS (INSERT INTO usage_sums
      SELECT block, owner, pool, queue, coalesce((SELECT workspace FROM jobs WHERE id = job_id), ''),
        min(start_micros), max(end_micros), sum(slot_hours), sum(gpu_hours), count(*),
        sum(starting), sum(idle), sum(stalled), sum(lost)
      FROM chosen, LATERAL (SELECT * FROM attempts
        WHERE id >= block * 1024 AND id < (block + 1) * 1024 OFFSET 0) used,)",
                                               kHoursOfAttempt, R"(
      WHERE NOT live GROUP BY 1, 2, 3, 4, 5)
  SELECT count(*) FROM chosen)");
  return kSql;
}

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
    UNION ALL SELECT owner, $1 + octet_length(json), 0 FROM profiles JOIN jobs ON jobs.id = job_id
    UNION ALL SELECT owner, bytes, 0 FROM job_metrics JOIN jobs ON id = job_id
    UNION ALL SELECT owner, 0, bytes FROM checkpoints WHERE state = 'stored'
  ) stored WHERE owner <> '' GROUP BY 1)";

}  // namespace

absl::StatusOr<v1::GetUsageResponse> ReadUsage(Database& database,
                                               const v1::GetUsageRequest& request,
                                               const Scope& scope) {
  Params params = {absl::ToUnixMicros(FromProto(request.since())),
                   absl::ToUnixMicros(FromProto(request.until())), absl::ToUnixMicros(absl::Now())};
  for (const char* key : {"user", "queue", "pool"}) {
    params.emplace_back(absl::c_linear_search(request.group_by(), key));
  }
  params.insert(params.end(), {!scope, TextsParam(scope.value_or(std::vector<std::string>()))});
  for (const char* key : {"job", "agent"})
    params.emplace_back(absl::c_linear_search(request.group_by(), key));
  ASSIGN_OR_RETURN(const Rows rows, database.Query(UsageSql(), params, Planning::kEachTime));
  v1::GetUsageResponse response;
  for (const Row& row : rows) {
    v1::Usage& usage = *response.add_rows();
    usage.set_user(row.Text(0));
    usage.set_queue(row.Text(1));
    usage.set_pool(row.Text(2));
    usage.set_job_id(row.Integer(3));
    usage.set_agent(row.Text(4));
    usage.set_slot_hours(row.Real(5));
    usage.set_gpu_hours(row.Real(6));
    usage.set_attempts(row.Integer(7));
    usage.set_starting_hours(row.Real(8));
    usage.set_idle_hours(row.Real(9));
    usage.set_stalled_hours(row.Real(10));
    usage.set_lost_hours(row.Real(11));
    usage.set_useful_hours(std::max(usage.slot_hours() - usage.starting_hours() -
                                        usage.idle_hours() - usage.stalled_hours() -
                                        usage.lost_hours(),
                                    0.0));
  }
  return response;
}

absl::StatusOr<bool> RefreshUsageSums(Database& database) {
  bool more = false;
  RETURN_IF_ERROR(database.Transact([&](Database& transaction) -> absl::Status {
    // A refresh whose connection broke may still be running, and two at once would both add their
    // sums.
    RETURN_IF_ERROR(transaction.Query("SELECT pg_advisory_xact_lock(1685221238, 4)").status());
    ASSIGN_OR_RETURN(const Rows rows,
                     transaction.Query(RefreshSql(), {0, INT64_MAX, 0, kBlocksPerRefresh}));
    more = rows.at(0).Integer(0) == kBlocksPerRefresh;
    return absl::OkStatus();
  }));
  return more;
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
