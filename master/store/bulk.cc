#include "master/store/bulk.h"

#include "common/status.h"
#include "common/time.h"

namespace drover::store {
namespace {

constexpr char kWriteBulk[] = R"(
  WITH logs_given AS (
    SELECT given.*, attempts.job_id
    FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::bytea[])
      given (id, agent, end_offset, unix_micros, data)
    JOIN attempts USING (id, agent) WHERE live
  ), put_logs AS (
    INSERT INTO logs (attempt_id, end_offset, unix_micros, data)
    SELECT id, end_offset, unix_micros, data FROM logs_given ON CONFLICT DO NOTHING
  ), put_metrics AS (
    INSERT INTO metrics (job_id, attempt_id, report_offset, kind, name, step, value)
    SELECT job_id, id, report_offset, kind, name, step, value
    FROM unnest($6::bigint[], $7::text[], $8::bigint[], $9::text[], $10::text[], $11::bigint[],
      $12::float8[]) given (id, agent, report_offset, kind, name, step, value)
    JOIN attempts USING (id, agent) WHERE live ON CONFLICT DO NOTHING
  )
  SELECT DISTINCT job_id FROM logs_given)";

}  // namespace

absl::StatusOr<std::vector<JobId>> WriteBulk(Database& database,
                                             const std::vector<const AgentReport*>& reports) {
  Columns<5> logs;
  Columns<7> metrics;
  for (const AgentReport* each : reports) {
    const auto& [agent, report] = *each;
    if (!report.log().empty()) {
      logs.AddRow(report.attempt_id(), agent, report.log_offset() + std::ssize(report.log()),
                  absl::ToUnixMicros(FromProto(report.time())), Blob{report.log()});
    }
    for (const v1::ReportEntry& entry : report.entries()) {
      for (const std::string kind : {"training", "validation"}) {
        for (const auto& [name, value] :
             kind == "training" ? entry.training() : entry.validation()) {
          metrics.AddRow(report.attempt_id(), agent, entry.offset(), kind, name, entry.step(),
                         value);
        }
      }
    }
  }
  Params params;
  logs.MoveInto(params);
  metrics.MoveInto(params);
  ASSIGN_OR_RETURN(const Rows rows, database.Query(kWriteBulk, params));
  std::vector<JobId> jobs;
  jobs.reserve(rows.size());
  for (const Row& row : rows) jobs.push_back(JobId{row.Integer(0)});
  return jobs;
}

absl::StatusOr<std::vector<v1::LogChunk>> ReadLog(Database& database, AttemptId attempt,
                                                  int64_t offset) {
  // Pieces are far smaller than the window, so an empty result means that there is no more.
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      SELECT end_offset, unix_micros, data FROM logs
      WHERE attempt_id = $1 AND end_offset > $2 AND end_offset <= $2 + 4194304
      ORDER BY end_offset LIMIT 2000)",
                                  {absl::StrCat(Raw(attempt)), absl::StrCat(offset)}));
  std::vector<v1::LogChunk> chunks;
  for (const Row& row : rows) {
    std::string data = row.Bytes(2);
    data.erase(0, std::max<int64_t>(std::ssize(data) - (row.Integer(0) - offset), 0));
    v1::LogChunk& chunk = chunks.emplace_back();
    chunk.set_attempt_id(Raw(attempt));
    chunk.set_offset(row.Integer(0) - std::ssize(data));
    chunk.set_data(std::move(data));
    *chunk.mutable_time() = ToProto(absl::FromUnixMicros(row.Integer(1)));
    offset = row.Integer(0);
  }
  return chunks;
}

absl::StatusOr<int> ReadMetrics(Database& database, JobId job, const std::string& group, int lines,
                                MetricPosition& position,
                                google::protobuf::RepeatedPtrField<v1::MetricPoint>& points) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query(R"(
      SELECT attempt_id, report_offset, kind, step, name, value
      FROM (SELECT DISTINCT attempt_id, report_offset FROM metrics
            WHERE job_id = $1 AND (attempt_id, report_offset) > ($2, $3) AND $4 IN ('', kind)
            ORDER BY attempt_id, report_offset LIMIT $5) page,
        LATERAL (SELECT kind, step, name, value FROM metrics
                 WHERE job_id = $1 AND attempt_id = page.attempt_id
                   AND report_offset = page.report_offset AND $4 IN ('', kind) OFFSET 0) line
      ORDER BY attempt_id, report_offset, kind)",
                                  {absl::StrCat(Raw(job)), absl::StrCat(position.attempt),
                                   absl::StrCat(position.offset), group, absl::StrCat(lines)}));
  int read = 0;
  v1::MetricPoint* point = nullptr;
  for (const Row& row : rows) {
    const bool new_line = row.Integer(0) != position.attempt || row.Integer(1) != position.offset;
    if (new_line) ++read;
    position = {row.Integer(0), row.Integer(1)};
    if (point == nullptr || new_line || point->group() != row.Text(2)) {
      point = points.Add();
      point->set_attempt_id(position.attempt);
      point->set_group(row.Text(2));
      point->set_step(row.Integer(3));
    }
    (*point->mutable_values())[row.Text(4)] = row.Real(5);
  }
  return read;
}

}  // namespace drover::store
