#include "master/store/metrics.h"

#include "common/base/time.h"

namespace drover::store {

absl::StatusOr<std::vector<Reference>> WriteMetrics(Database& database,
                                                    const AgentReports& reports) {
  Columns<8> metrics;
  for (const AgentReport* agent_report : reports) {
    const auto& [agent, report] = *agent_report;
    for (const v1::ReportEntry& entry : report.entries()) {
      for (const std::string kind : {"training", "validation"}) {
        for (const auto& [name, value] :
             kind == "training" ? entry.training() : entry.validation()) {
          metrics.AddRow(report.attempt_id(), agent, entry.offset(), kind, name, entry.step(),
                         value, absl::ToUnixMicros(FromProto(report.time())));
        }
      }
    }
  }
  Params params;
  metrics.MoveInto(params);
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
    WITH added AS (INSERT INTO metrics (job_id, attempt_id, report_offset, kind, name, step, value, unix_micros)
      SELECT job_id, id, report_offset, kind, name, step, value, unix_micros
      FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::text[], $5::text[], $6::bigint[],
        $7::float8[], $8::bigint[]) given (id, agent, report_offset, kind, name, step, value, unix_micros)
      JOIN attempts USING (id, agent) WHERE true ON CONFLICT DO NOTHING RETURNING *),
    summed AS (INSERT INTO metric_blocks AS old
      SELECT job_id, name, step / 256, attempt_id, abs(value) < 1e290, max(step), count(*),
        sum(value) FILTER (WHERE abs(value) < 1e290), min(value), max(value)
      FROM added WHERE kind = 'training' GROUP BY 1, 2, 3, 4, 5
      ON CONFLICT (job_id, name, block, attempt_id, finite) DO UPDATE SET
        last_step = greatest(old.last_step, excluded.last_step), points = old.points + excluded.points,
        total = old.total + excluded.total, low = least(old.low, excluded.low),
        high = greatest(old.high, excluded.high))
    SELECT id, experiment_id FROM jobs WHERE id = ANY(ARRAY (SELECT DISTINCT job_id FROM added)))",
                                                   params));
  std::vector<Reference> changed;
  for (const Row& row : rows) {
    changed.emplace_back(JobId{row.Integer(0)});
    if (row.Integer(1) != 0) changed.emplace_back(ExperimentId{row.Integer(1)});
  }
  return changed;
}

absl::StatusOr<MetricPosition> PositionBeforeLastMetrics(Database& database, JobId job,
                                                         const std::string& group) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT attempt_id, report_offset - 1 FROM metrics WHERE job_id = $1 AND $2 IN ('', kind)
      ORDER BY attempt_id DESC, report_offset DESC LIMIT 1)",
                                                   {Raw(job), group}));
  return rows.empty() ? MetricPosition() : MetricPosition{rows[0].Integer(0), rows[0].Integer(1)};
}

absl::StatusOr<int> ReadMetrics(Database& database, JobId job, const std::string& group, int lines,
                                MetricPosition& position,
                                google::protobuf::RepeatedPtrField<v1::MetricPoint>& points) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      SELECT attempt_id, report_offset, kind, step, name, value, unix_micros
      FROM (SELECT DISTINCT attempt_id, report_offset FROM metrics
            WHERE job_id = $1 AND (attempt_id, report_offset) > ($2, $3) AND $4 IN ('', kind)
            ORDER BY attempt_id, report_offset LIMIT $5) page,
        LATERAL (SELECT kind, step, name, value, unix_micros FROM metrics
                 WHERE job_id = $1 AND attempt_id = page.attempt_id
                   AND report_offset = page.report_offset AND $4 IN ('', kind) OFFSET 0) line
      ORDER BY attempt_id, report_offset, kind)",
                                  {Raw(job), position.attempt, position.offset, group, lines}));
  int lines_read = 0;
  v1::MetricPoint* point = nullptr;
  for (const Row& row : rows) {
    const bool new_line = row.Integer(0) != position.attempt || row.Integer(1) != position.offset;
    if (new_line) ++lines_read;
    position = {row.Integer(0), row.Integer(1)};
    if (point == nullptr || new_line || point->group() != row.Text(2)) {
      point = points.Add();
      point->set_attempt_id(position.attempt);
      point->set_group(row.Text(2));
      point->set_step(row.Integer(3));
      *point->mutable_time() = ToProto(absl::FromUnixMicros(row.Integer(6)));
    }
    (*point->mutable_values())[row.Text(4)] = row.Real(5);
  }
  return lines_read;
}

absl::StatusOr<LatestMetrics> ReadLatestMetrics(Database& database,
                                                const std::vector<int64_t>& jobs) {
  // The query skips backwards from name to name in the index, and lands on each one's highest step.
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
    WITH RECURSIVE found (job, number, kind, name, step) AS (
      SELECT unnest($1::bigint[]), 0, 'z', '', 0::bigint
      UNION ALL SELECT job, number + 1, next.* FROM found, LATERAL (
        SELECT kind, name, step FROM metrics
        WHERE job_id = job AND (kind, name) < (found.kind, found.name)
        ORDER BY kind DESC, name DESC, step DESC LIMIT 1) next
      WHERE number < 50)
    SELECT job, kind || '/' || name, value FROM found, LATERAL (
      SELECT value FROM (SELECT * FROM metrics WHERE job_id = job AND kind = found.kind
        AND name = found.name AND step = found.step OFFSET 0) at_step
      ORDER BY attempt_id DESC, report_offset DESC LIMIT 1) latest)",
                                                   {NumbersParam(jobs)}));
  LatestMetrics latest;
  for (const Row& row : rows) latest[row.Integer(0)][row.Text(1)] = row.Real(2);
  return latest;
}

}  // namespace drover::store
