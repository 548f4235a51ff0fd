#include "master/store/retention.h"

#include "master/store/metric_writer.h"

namespace drover::store {
namespace {

constexpr char kExpiredAttempts[] = R"(
  SELECT attempts.id, NOT logs_dropped AND days >= 0 AND age >= days,
    NOT metrics_dropped AND $3 >= 0 AND age >= $3
  FROM (SELECT * FROM attempts WHERE id > $1 ORDER BY id LIMIT 1000) attempts
    JOIN jobs ON jobs.id = job_id JOIN job_specs ON digest = spec_digest,
    LATERAL (SELECT coalesce(jobs.log_days,
        (SELECT log_days FROM experiment_specs WHERE id = experiment_id),
        nullif(log_retention_days, -2), $2) days,
      CASE WHEN NOT jobs.live AND NOT EXISTS (SELECT FROM experiments WHERE id = experiment_id AND live)
        THEN ($4 - attempts.end_micros) / 86400e6 END age) derived
  ORDER BY 1)";

}  // namespace

absl::Status SetLogRetention(Database& database, Reference reference, int days) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(
          reference.is_job() ? "UPDATE jobs SET log_days = $2 WHERE id = $1 RETURNING id" : R"(
      WITH trials AS (UPDATE jobs SET log_days = NULL
        WHERE experiment_id > 0 AND experiment_id = $1 AND log_days IS NOT NULL)
      UPDATE experiment_specs SET log_days = $2 WHERE id = $1 RETURNING id)",
          {reference.id, days}));
  return rows.empty() ? absl::NotFoundError("there is no " + reference.ToString())
                      : absl::OkStatus();
}

absl::StatusOr<int64_t> ApplyRetention(Database& database, LogStore& logs, RetentionDays days,
                                       absl::Time now) {
  int64_t count = 0;
  for (Params params = {"0", days.logs, days.metrics, absl::ToUnixMicros(now)};;) {
    ASSIGN_OR_RETURN(const Rows rows, database.Query(kExpiredAttempts, params));
    if (rows.empty()) break;
    std::vector<int64_t> without_logs;
    std::vector<int64_t> without_metrics;
    for (const Row& row : rows) {
      if (row.Boolean(1)) without_logs.push_back(row.Integer(0));
      if (row.Boolean(2)) without_metrics.push_back(row.Integer(0));
    }
    count += std::ssize(without_logs);
    if (!without_logs.empty()) {
      RETURN_IF_ERROR(logs.Drop(database, without_logs));
      RETURN_IF_ERROR(database
                          .Query("UPDATE attempts SET logs_dropped = true WHERE id = ANY($1)",
                                 {NumbersParam(without_logs)})
                          .status());
    }
    if (!without_metrics.empty()) RETURN_IF_ERROR(DropMetrics(database, without_metrics));
    params[0] = rows.back().Integer(0);
  }
  for (Rows dropped(1); days.audit >= 0 && !dropped.empty();) {
    ASSIGN_OR_RETURN(dropped,
                     database.Query(R"(
        DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT 5000) AND unix_micros < $1
        RETURNING id)",
                                    {absl::ToUnixMicros(now - absl::Hours(24) * days.audit)}));
  }
  return count;
}

}  // namespace drover::store
