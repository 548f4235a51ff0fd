#include "master/store/metric_writer.h"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "common/base/time.h"
#include "master/store/metrics.h"

namespace drover::store {
namespace {

// Of each kind, for one job.
constexpr size_t kMaxLatestNames = 1000;

// In these statements, a LIMIT in a lateral query forces one index lookup for each given row,
// whatever the planner believes of the table's size.
constexpr char kReportingAttempts[] = R"(
  SELECT given.*, job_id, (SELECT experiment_id FROM jobs WHERE id = job_id)
  FROM unnest($1::bigint[], $2::text[]) given (id, agent),
    LATERAL (SELECT job_id FROM attempts WHERE id = given.id AND agent = given.agent LIMIT 1) found)";

// The first key follows that of Drover's other advisory locks.
constexpr char kLockJobs[] = R"(
  SELECT pg_advisory_xact_lock(1685221239, key)
  FROM (SELECT DISTINCT (job % 2147483647)::integer AS key
    FROM unnest($1::bigint[]) job ORDER BY 1) keys)";

// The last chunks of each stream, newest first. A chunk comes with its contents if it has no more
// lines than all that follow it, and so is due to be merged with them. That keeps a stream's last
// chunks few, as the digits of a binary counter are, and rewrites a line eight times at most.
constexpr char kLastChunks[] = R"(
  SELECT number, last_offset, due, CASE WHEN due THEN lines END, CASE WHEN due THEN names::text END,
    CASE WHEN due THEN series END
  FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::boolean[], $5::bigint[])
      WITH ORDINALITY given (job, of_kind, attempt, collected, new_lines, number),
    LATERAL (SELECT last_offset, lines, names, series, NOT is_full AND 2 * line_count <= new_lines
        + sum(line_count) OVER (ORDER BY last_offset DESC ROWS UNBOUNDED PRECEDING) due
      FROM metric_chunks WHERE job_id = job AND kind = of_kind AND attempt_id = attempt
        AND last_offset >= CASE WHEN collected THEN -9223372036854775807 ELSE 0 END
        AND last_offset < CASE WHEN collected THEN 0 ELSE 9223372036854775807 END
      ORDER BY last_offset DESC LIMIT 8) tail
  ORDER BY number, last_offset DESC)";

// It may run twice with the same result.
constexpr char kWriteChunks[] = R"(
  WITH merged AS (
    DELETE FROM metric_chunks WHERE ctid = ANY (ARRAY (
      SELECT (SELECT ctid FROM metric_chunks
              WHERE job_id = job AND kind = of_kind AND attempt_id = attempt AND last_offset = last)
      FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[]) given (job, of_kind, attempt, last)))),
  added AS (
    INSERT INTO metric_chunks
    SELECT job, attempt, first, last, low, high, line_count, is_full, kind, lines, names::jsonb, series
    FROM unnest($5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[],
      $11::bigint[], $12::boolean[], $13::text[], $14::bytea[], $15::text[], $16::bytea[])
      given (job, attempt, first, last, low, high, line_count, is_full, kind, lines, names, series)
    ON CONFLICT (job_id, kind, attempt_id, last_offset) DO UPDATE SET
      (first_offset, low_step, high_step, line_count, is_full, lines, names, series) =
      (excluded.first_offset, excluded.low_step, excluded.high_step, excluded.line_count,
       excluded.is_full, excluded.lines, excluded.names, excluded.series))
  INSERT INTO job_metrics SELECT * FROM unnest($17::bigint[], $18::bigint[], $19::bytea[])
  ON CONFLICT (job_id) DO UPDATE SET bytes = excluded.bytes, latest = excluded.latest)";

// A row of `job_metrics`.
class JobMetrics {
 public:
  absl::Status Parse(const Row& row) {
    bytes = row.Integer(1);
    v1::ListMetricsResponse stored;
    RETURN_IF_ERROR(row.ParseInto(2, stored));
    for (const v1::MetricPoint& point : stored.points()) {
      for (const auto& [name, value] : point.values())
        latest_[point.group()][name] = {point.step(), point.attempt_id(), value};
    }
    return absl::OkStatus();
  }

  void Observe(const std::string& kind, int64_t attempt, std::span<const MetricLine> lines) {
    auto& by_name = latest_[kind];
    for (const MetricLine& line : lines) {
      for (const auto& [name, value] : line.values) {
        const auto found = by_name.find(name);
        if (found == by_name.end()) {
          if (by_name.size() < kMaxLatestNames) by_name[name] = {line.step, attempt, value};
        } else if (Latest& latest = found->second;
                   std::tie(line.step, attempt) >= std::tie(latest.step, latest.attempt)) {
          latest = {line.step, attempt, value};
        }
      }
    }
  }

  // Values of one step share a point.
  v1::ListMetricsResponse Record() const {
    v1::ListMetricsResponse record;
    for (const auto& [kind, by_name] : latest_) {
      std::map<std::pair<int64_t, int64_t>, v1::MetricPoint*> points;
      for (const auto& [name, latest] : by_name) {
        v1::MetricPoint*& point = points[{latest.step, latest.attempt}];
        if (point == nullptr) {
          point = record.add_points();
          point->set_group(kind);
          point->set_step(latest.step);
          point->set_attempt_id(latest.attempt);
        }
        (*point->mutable_values())[name] = latest.value;
      }
    }
    return record;
  }

  int64_t bytes = 0;

 private:
  struct Latest {
    int64_t step;
    int64_t attempt;
    double value;
  };
  std::map<std::string, absl::btree_map<std::string, Latest>> latest_;
};

using MetricStreams = std::map<MetricStream, std::vector<MetricLine>>;

absl::StatusOr<Rows> ReadLastChunks(Database& database, const MetricStreams& streams) {
  Columns<5> columns;
  for (const auto& [stream, lines] : streams)
    columns.AddRow(stream.job, stream.kind, stream.attempt, stream.collected, std::ssize(lines));
  Params params;
  columns.MoveInto(params);
  return database.Query(kLastChunks, params);
}

absl::StatusOr<std::map<int64_t, JobMetrics>> ReadJobMetrics(Database& database,
                                                             const MetricStreams& streams) {
  std::vector<int64_t> ids;
  for (const auto& entry : streams) ids.push_back(entry.first.job);
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query("SELECT job_id, bytes, latest FROM job_metrics WHERE job_id = ANY($1)",
                     {NumbersParam(ids)}));
  std::map<int64_t, JobMetrics> jobs;
  for (const Row& row : rows) RETURN_IF_ERROR(jobs[row.Integer(0)].Parse(row));
  return jobs;
}

// The changes that kWriteChunks makes to `metric_chunks`.
struct ChunkChanges {
  // Adds the lines to the stream, whose rows of kLastChunks are `tail`.
  absl::Status Append(const MetricStream& stream, std::span<const Row> tail,
                      std::vector<MetricLine> lines, JobMetrics& job) {
    job.Observe(stream.kind, stream.attempt, lines);
    std::set<int64_t> replaced;
    for (const Row& row : tail) {
      if (!row.Boolean(2)) break;
      ASSIGN_OR_RETURN(std::vector<MetricLine> earlier,
                       DecodeChunk(row.Text(3), row.Text(4), row.Text(5)));
      for (const MetricChunk& chunk : EncodeChunks(earlier)) job.bytes -= chunk.bytes();
      std::ranges::move(lines, std::back_inserter(earlier));
      lines = std::move(earlier);
      replaced.insert(row.Integer(1));
    }
    for (const MetricChunk& chunk : EncodeChunks(lines)) {
      added.AddRow(stream.job, stream.attempt, chunk.first_offset, chunk.last_offset,
                   chunk.low_step, chunk.high_step, chunk.line_count, chunk.is_full, stream.kind,
                   Blob{chunk.lines}, chunk.names, Blob{chunk.series});
      job.bytes += chunk.bytes();
      replaced.erase(chunk.last_offset);
    }
    for (const int64_t offset : replaced)
      removed.AddRow(stream.job, stream.kind, stream.attempt, offset);
    return absl::OkStatus();
  }

  Columns<4> removed;
  Columns<12> added;
};

// Makes the job's row of `job_metrics` anew from its chunks.
absl::Status Summarize(Database& database, int64_t job) {
  RETURN_IF_ERROR(database.Query("DELETE FROM job_metrics WHERE job_id = $1", {job}).status());
  JobMetrics metrics;
  for (const std::string kind : {"training", "validation"}) {
    RETURN_IF_ERROR(ForEachChunk(database, JobId{job}, kind,
                                 [&](int64_t attempt, const std::vector<MetricLine>& lines) {
                                   metrics.Observe(kind, attempt, lines);
                                   for (const MetricChunk& chunk : EncodeChunks(lines))
                                     metrics.bytes += chunk.bytes();
                                 }));
  }
  if (metrics.bytes == 0) return absl::OkStatus();
  return database
      .Query("INSERT INTO job_metrics VALUES ($1, $2, $3)",
             {job, metrics.bytes, BytesParam(metrics.Record().SerializeAsString())})
      .status();
}

absl::Status DropMetricsOfJob(Database& database, int64_t job,
                              const std::vector<int64_t>& attempts) {
  RETURN_IF_ERROR(LockMetrics(database, {job}));
  ASSIGN_OR_RETURN(const Rows checkpoints, database.Query(R"(
      SELECT step FROM checkpoints WHERE job_id = $1 AND state = 'stored')",
                                                          {job}));
  std::set<int64_t> ranking_steps;
  for (const Row& row : checkpoints)
    ranking_steps.insert({row.Integer(0) - 1, row.Integer(0), row.Integer(0) + 1});
  MetricBatch kept;
  const auto keep = [&](int64_t attempt, const std::vector<MetricLine>& lines) {
    if (!std::ranges::binary_search(attempts, attempt)) return;
    for (const MetricLine& line : lines) {
      if (ranking_steps.contains(line.step)) kept.Add(job, "validation", attempt, line);
    }
  };
  if (!ranking_steps.empty())
    RETURN_IF_ERROR(ForEachChunk(database, JobId{job}, "validation", keep));
  RETURN_IF_ERROR(database
                      .Query("DELETE FROM metric_chunks WHERE job_id = $1 AND attempt_id = ANY($2)",
                             {job, NumbersParam(attempts)})
                      .status());
  RETURN_IF_ERROR(std::move(kept).Write(database).status());
  return Summarize(database, job);
}

absl::StatusOr<std::vector<Reference>> WriteReports(Database& database,
                                                    const AgentReports& reports) {
  Columns<2> senders;
  for (const AgentReport* sent : reports) senders.AddRow(sent->report.attempt_id(), sent->agent);
  Params params;
  senders.MoveInto(params);
  ASSIGN_OR_RETURN(Rows rows, database.Query(kReportingAttempts, params));
  std::vector<int64_t> locked;
  for (const Row& row : rows) locked.push_back(row.Integer(2));
  RETURN_IF_ERROR(LockMetrics(database, locked));
  // A job may have been deleted before its lock was taken.
  ASSIGN_OR_RETURN(rows, database.Query(kReportingAttempts, params));
  std::map<std::pair<int64_t, std::string>, int64_t> job_of_sender;
  std::map<int64_t, int64_t> experiment_of_job;
  for (const Row& row : rows) {
    job_of_sender[{row.Integer(0), row.Text(1)}] = row.Integer(2);
    experiment_of_job[row.Integer(2)] = row.Integer(3);
  }

  MetricBatch batch;
  for (const AgentReport* sent : reports) {
    const v1::Report& report = sent->report;
    const auto job = job_of_sender.find({report.attempt_id(), sent->agent});
    if (job == job_of_sender.end()) continue;
    const int64_t time = absl::ToUnixMicros(FromProto(report.time()));
    for (const v1::ReportEntry& entry : report.entries()) {
      for (const auto& [kind, values] : {std::pair("training", &entry.training()),
                                         std::pair("validation", &entry.validation())}) {
        MetricLine line = {entry.offset(), entry.step(), time};
        line.values.reserve(values->size());
        for (const auto& [name, value] : *values) line.values.emplace_back(name, value);
        batch.Add(job->second, kind, report.attempt_id(), std::move(line));
      }
    }
  }
  ASSIGN_OR_RETURN(const std::vector<int64_t> jobs, std::move(batch).Write(database));
  std::vector<Reference> changed;
  for (const int64_t job : jobs) {
    changed.emplace_back(JobId{job});
    if (experiment_of_job[job] != 0) changed.emplace_back(ExperimentId{experiment_of_job[job]});
  }
  return changed;
}

}  // namespace

void MetricBatch::Add(int64_t job, const std::string& kind, int64_t attempt, MetricLine line) {
  if (line.values.empty()) return;
  std::vector<MetricLine>& lines = streams_[{job, kind, attempt, line.offset < 0}];
  if (!lines.empty() && lines.back().offset >= line.offset) return;
  value_count_ += std::ssize(line.values);
  lines.push_back(std::move(line));
}

absl::StatusOr<std::vector<int64_t>> MetricBatch::Write(Database& database) && {
  std::vector<int64_t> changed;
  if (streams_.empty()) return changed;
  ASSIGN_OR_RETURN(const Rows last_chunks, ReadLastChunks(database, streams_));
  ASSIGN_OR_RETURN(auto jobs, ReadJobMetrics(database, streams_));
  ChunkChanges changes;
  auto next = last_chunks.begin();
  for (int64_t number = 0; auto& [stream, lines] : streams_) {
    ++number;
    const auto first = next;
    while (next != last_chunks.end() && next->Integer(0) == number) ++next;
    if (first != next)
      std::erase_if(lines,
                    [&](const MetricLine& line) { return line.offset <= first->Integer(1); });
    if (lines.empty()) continue;
    RETURN_IF_ERROR(changes.Append(stream, {first, next}, std::move(lines), jobs[stream.job]));
    if (changed.empty() || changed.back() != stream.job) changed.push_back(stream.job);
  }
  Columns<3> summaries;
  for (const int64_t job : changed) summaries.AddRow(job, jobs[job].bytes, jobs[job].Record());
  Params params;
  changes.removed.MoveInto(params);
  changes.added.MoveInto(params);
  summaries.MoveInto(params);
  RETURN_IF_ERROR(database.Query(kWriteChunks, params).status());
  return changed;
}

absl::Status LockMetrics(Database& transaction, const std::vector<int64_t>& jobs) {
  return transaction.Query(kLockJobs, {NumbersParam(jobs)}).status();
}

absl::StatusOr<std::vector<Reference>> WriteMetrics(Database& database,
                                                    const AgentReports& reports) {
  std::vector<Reference> changed;
  RETURN_IF_ERROR(database.Transact([&](Database& transaction) -> absl::Status {
    ASSIGN_OR_RETURN(changed, WriteReports(transaction, reports));
    return absl::OkStatus();
  }));
  return changed;
}

absl::Status DropMetrics(Database& database, const std::vector<int64_t>& attempts) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT job_id, id FROM attempts
      WHERE id = ANY($1) AND EXISTS (SELECT FROM job_metrics WHERE job_id = attempts.job_id) ORDER BY id)",
                                                   {NumbersParam(attempts)}));
  std::map<int64_t, std::vector<int64_t>> by_job;
  for (const Row& row : rows) by_job[row.Integer(0)].push_back(row.Integer(1));
  // One short transaction for each job, since a late report for it has to wait meanwhile.
  for (const auto& entry : by_job) {
    RETURN_IF_ERROR(database.Transact([&](Database& transaction) {
      return DropMetricsOfJob(transaction, entry.first, entry.second);
    }));
  }
  return database
      .Query(R"(
      WITH marked AS (UPDATE attempts SET metrics_dropped = true WHERE id = ANY($1) RETURNING job_id)
      DELETE FROM profiles WHERE job_id IN (SELECT job_id FROM marked))",
             {NumbersParam(attempts)})
      .status();
}

}  // namespace drover::store
