#include "master/store/metrics.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "common/base/time.h"

namespace drover::store {
namespace {

constexpr int kChunksPerRead = 5;

// The next chunks of each kind. One statement reads both, so a line that has both kinds is seen
// whole or not at all.
constexpr char kNextChunks[] = R"(
  SELECT of_kind, attempt_id, last_offset, lines, names::text, series
  FROM (VALUES ('training'), ('validation')) kinds (of_kind),
    LATERAL (SELECT * FROM metric_chunks
             WHERE job_id = $1 AND kind = of_kind AND (attempt_id, last_offset) > ($2, $3)
             ORDER BY attempt_id, last_offset LIMIT $5) next
  WHERE $4 IN ('', of_kind) ORDER BY 1, 2, 3)";

absl::StatusOr<Rows> ReadNextChunks(Database& database, JobId job, const std::string& group,
                                    MetricPosition after) {
  return database.Query(kNextChunks,
                        {Raw(job), after.attempt, after.offset, group, kChunksPerRead});
}

MetricPosition EndOfChunk(const Row& row) { return {row.Integer(1), row.Integer(2)}; }

// Returns how far these chunks are known to have every line, or nothing if there are no more.
std::optional<MetricPosition> HorizonOf(const Rows& chunks) {
  std::optional<MetricPosition> horizon;
  std::map<std::string, int> counts;
  for (const Row& row : chunks) {
    if (++counts[row.Text(0)] == kChunksPerRead && (!horizon || EndOfChunk(row) < *horizon))
      horizon = EndOfChunk(row);
  }
  return horizon;
}

struct PlacedLine {
  MetricPosition position;
  const std::string* kind;
  MetricLine line;
};

// Returns the chunks' lines after `after` and up to `horizon`, in order.
absl::StatusOr<std::vector<PlacedLine>> LinesBetween(const Rows& chunks, MetricPosition after,
                                                     std::optional<MetricPosition> horizon) {
  std::vector<PlacedLine> placed;
  for (const Row& row : chunks) {
    ASSIGN_OR_RETURN(std::vector<MetricLine> lines,
                     DecodeChunk(row.Text(3), row.Text(4), row.Text(5)));
    for (MetricLine& line : lines) {
      const MetricPosition position = {row.Integer(1), line.offset};
      if (position > after && (!horizon || position <= *horizon))
        placed.push_back({position, &row.Text(0), std::move(line)});
    }
  }
  std::ranges::stable_sort(placed, {}, &PlacedLine::position);
  return placed;
}

}  // namespace

absl::StatusOr<MetricPosition> PositionBeforeLastMetrics(Database& database, JobId job,
                                                         const std::string& group) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT attempt_id, last_offset - 1 FROM (VALUES ('training'), ('validation')) kinds (of_kind),
        LATERAL (SELECT attempt_id, last_offset FROM metric_chunks WHERE job_id = $1 AND kind = of_kind
                 ORDER BY attempt_id DESC, last_offset DESC LIMIT 1) last
      WHERE $2 IN ('', of_kind) ORDER BY 1 DESC, 2 DESC LIMIT 1)",
                                                   {Raw(job), group}));
  return rows.empty() ? MetricPosition() : MetricPosition{rows[0].Integer(0), rows[0].Integer(1)};
}

absl::StatusOr<int> ReadMetrics(Database& database, JobId job, const std::string& group, int lines,
                                MetricPosition& position,
                                google::protobuf::RepeatedPtrField<v1::MetricPoint>& points) {
  for (int lines_read = 0;;) {
    ASSIGN_OR_RETURN(const Rows chunks, ReadNextChunks(database, job, group, position));
    const std::optional<MetricPosition> horizon = HorizonOf(chunks);
    ASSIGN_OR_RETURN(const std::vector<PlacedLine> next, LinesBetween(chunks, position, horizon));
    for (const auto& [at, kind, line] : next) {
      if (at != position && lines_read++ == lines) return lines;
      position = at;
      v1::MetricPoint& point = *points.Add();
      point.set_attempt_id(at.attempt);
      point.set_group(*kind);
      point.set_step(line.step);
      *point.mutable_time() = ToProto(absl::FromUnixMicros(line.unix_micros));
      for (const auto& [name, value] : line.values) (*point.mutable_values())[name] = value;
    }
    if (!horizon || lines_read == lines) return lines_read;
  }
}

absl::Status ForEachChunk(Database& database, JobId job, const std::string& kind,
                          absl::FunctionRef<void(int64_t, const std::vector<MetricLine>&)> visit) {
  for (std::optional<MetricPosition> after = MetricPosition(); after;) {
    ASSIGN_OR_RETURN(const Rows chunks, ReadNextChunks(database, job, kind, *after));
    for (const Row& row : chunks) {
      ASSIGN_OR_RETURN(const std::vector<MetricLine> lines,
                       DecodeChunk(row.Text(3), row.Text(4), row.Text(5)));
      visit(row.Integer(1), lines);
    }
    after = HorizonOf(chunks);
  }
  return absl::OkStatus();
}

absl::StatusOr<LatestMetrics> ReadLatestMetrics(Database& database, size_t per_job,
                                                const std::vector<int64_t>& jobs) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query("SELECT job_id, latest FROM job_metrics WHERE job_id = ANY($1)",
                                  {NumbersParam(jobs)}));
  LatestMetrics latest;
  for (const Row& row : rows) {
    v1::ListMetricsResponse stored;
    RETURN_IF_ERROR(row.ParseInto(1, stored));
    std::map<std::string, double>& values = latest[row.Integer(0)];
    for (const v1::MetricPoint& point : stored.points()) {
      for (const auto& [name, value] : point.values())
        values[absl::StrCat(point.group(), "/", name)] = value;
    }
    while (values.size() > per_job) values.erase(values.begin());
  }
  return latest;
}

}  // namespace drover::store
