#include "master/store/curves.h"

#include <absl/container/btree_map.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "master/store/metrics.h"

namespace drover::store {
namespace {

// A bucket may take two whole chunks, so this bounds the size of one statement's result.
constexpr int kBucketsPerRead = 5000;

// Of a chunk that lies within one bucket, only the summary is read. Such a row has no `lines`.
constexpr char kCurveChunks[] = R"(
  SELECT job, low_step, CASE WHEN NOT narrow THEN lines END,
    substring(series FROM (part ->> 0)::integer FOR CASE WHEN narrow THEN $7 ELSE (part ->> 1)::integer END),
    width
  FROM unnest($1::bigint[]) job, LATERAL (
    SELECT *, least(max(high_step) OVER (), $6) / $4 - greatest(min(low_step) OVER (), $5) / $4 + 1 width
    FROM (SELECT low_step, high_step, ctid place, names -> $3::text part FROM metric_chunks
          WHERE job_id = job AND kind = $2 AND high_step >= $5 AND low_step <= $6 OFFSET 0) of_job
    WHERE part IS NOT NULL) chunks,
    LATERAL (SELECT low_step >= $5 AND high_step <= $6 AND low_step / width = high_step / width narrow) fit,
    LATERAL (SELECT lines, series FROM metric_chunks WHERE ctid = place OFFSET 0) contents
  ORDER BY job)";

// Calls `visit` with the first step and the summary of each whole chunk and each single value.
absl::Status ForEachPart(std::span<const Row> chunks, int64_t first, int64_t last,
                         absl::FunctionRef<void(int64_t, const Summary&)> visit) {
  for (const Row& row : chunks) {
    if (row.IsNull(2)) {
      ASSIGN_OR_RETURN(const Summary summary, DecodeSummary(row.Text(3)));
      visit(row.Integer(1), summary);
      continue;
    }
    ASSIGN_OR_RETURN(std::vector<MetricLine> lines, DecodeLines(row.Text(2)));
    RETURN_IF_ERROR(DecodeSeries("", row.Text(3), lines));
    for (const MetricLine& line : lines) {
      if (line.values.empty() || line.step < first || line.step > last) continue;
      Summary single;
      single.Add(line.step, line.values[0].second);
      visit(line.step, single);
    }
  }
  return absl::OkStatus();
}

// The query goes by the chunks' steps, which may span far more than those of this metric.
absl::StatusOr<int64_t> BucketWidth(std::span<const Row> chunks, int64_t first, int64_t last,
                                    int bucket_count) {
  if (std::ranges::any_of(chunks, [](const Row& row) { return row.IsNull(2); }))
    return chunks.front().Integer(4);
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  RETURN_IF_ERROR(ForEachPart(chunks, first, last, [&](int64_t step, const Summary& /*value*/) {
    low = std::min(low, step);
    high = std::max(high, step);
  }));
  return high / bucket_count - low / bucket_count + 1;
}

absl::StatusOr<v1::Curve> MakeCurve(std::span<const Row> chunks, int64_t first, int64_t last,
                                    int bucket_count) {
  ASSIGN_OR_RETURN(const int64_t width, BucketWidth(chunks, first, last, bucket_count));
  absl::btree_map<int64_t, Summary> buckets;
  RETURN_IF_ERROR(ForEachPart(chunks, first, last, [&](int64_t step, const Summary& part) {
    buckets[step / width].Add(part);
  }));
  v1::Curve curve;
  curve.set_job_id(chunks.front().Integer(0));
  for (const auto& [number, bucket] : buckets) {
    curve.set_points(curve.points() + bucket.finite + bucket.broken);
    if (bucket.broken > 0) curve.add_broken_steps(bucket.last_broken_step);
    if (bucket.finite == 0) continue;
    curve.add_steps(bucket.last_finite_step);
    curve.add_means(bucket.total / static_cast<double>(bucket.finite));
    curve.add_lows(bucket.low);
    curve.add_highs(bucket.high);
  }
  return curve;
}

}  // namespace

absl::StatusOr<v1::ListMetricNamesResponse> ReadMetricNames(
    Database& database, const v1::ListMetricNamesRequest& request) {
  ASSIGN_OR_RETURN(
      const LatestMetrics latest,
      ReadLatestMetrics(database, SIZE_MAX, {request.job_ids().begin(), request.job_ids().end()}));
  std::set<std::string> names;
  for (const auto& [job, values] : latest) {
    for (const auto& entry : values) names.insert(entry.first);
  }
  v1::ListMetricNamesResponse response;
  response.mutable_names()->Assign(names.begin(), names.end());
  return response;
}

absl::StatusOr<v1::SampleMetricResponse> ReadCurves(Database& database,
                                                    const v1::SampleMetricRequest& request) {
  const std::pair<std::string, std::string> name =
      absl::StrSplit(request.name(), absl::MaxSplits('/', 1));
  const int64_t first = request.has_first_step() ? request.first_step() : INT64_MIN;
  const int64_t last = request.has_last_step() ? request.last_step() : INT64_MAX;
  if (first > last) return v1::SampleMetricResponse();
  const std::set<int64_t> jobs(request.job_ids().begin(), request.job_ids().end());
  v1::SampleMetricResponse response;
  for (auto job = jobs.begin(); job != jobs.end();) {
    std::vector<int64_t> some;
    while (job != jobs.end() && std::ssize(some) * request.buckets() < kBucketsPerRead)
      some.push_back(*job++);
    ASSIGN_OR_RETURN(const Rows rows, database.Query(kCurveChunks, {NumbersParam(some), name.first,
                                                                    name.second, request.buckets(),
                                                                    first, last, Summary::kBytes}));
    for (auto begin = rows.begin(); begin != rows.end();) {
      const auto end = std::find_if(
          begin, rows.end(), [&](const Row& row) { return row.Integer(0) != begin->Integer(0); });
      ASSIGN_OR_RETURN(v1::Curve curve, MakeCurve({begin, end}, first, last, request.buckets()));
      if (curve.points() > 0) *response.add_curves() = std::move(curve);
      begin = end;
    }
  }
  return response;
}

}  // namespace drover::store
