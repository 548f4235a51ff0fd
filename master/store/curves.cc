#include "master/store/curves.h"

#include <absl/strings/str_split.h>

namespace drover::store {

absl::StatusOr<v1::ListMetricNamesResponse> ReadMetricNames(
    Database& database, const v1::ListMetricNamesRequest& request) {
  // The query skips from name to name in the index, and so never reads the values.
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(R"(
      WITH RECURSIVE found (job, number, kind, name) AS (
        SELECT unnest($1::bigint[]), 0, '', ''
        UNION ALL SELECT job, number + 1, next.* FROM found, LATERAL (
          SELECT kind, name FROM metrics WHERE job_id = job AND (kind, name) > (found.kind, found.name)
          ORDER BY kind, name LIMIT 1) next
        WHERE number < 1000)
      SELECT DISTINCT kind || '/' || name FROM found WHERE number > 0 ORDER BY 1)",
                     {NumbersParam({request.job_ids().begin(), request.job_ids().end()})}));
  v1::ListMetricNamesResponse response;
  for (const Row& row : rows) response.add_names(row.Text(0));
  return response;
}

absl::StatusOr<v1::SampleMetricResponse> ReadCurves(Database& database,
                                                    const v1::SampleMetricRequest& request) {
  const std::pair<std::string, std::string> name =
      absl::StrSplit(request.name(), absl::MaxSplits('/', 1));
  // Wide buckets are summed from the precomputed blocks of 256 steps. Only the first and the last
  // block of the range are read point by point.
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query(R"(
      SELECT job, bucket.* FROM (SELECT DISTINCT unnest($1::bigint[]) job) given,
        LATERAL (SELECT min(step) first, max(step) last, max(step) / $4 - min(step) / $4 + 1 width
          FROM metrics WHERE job_id = job AND kind = $2 AND name = $3 AND step BETWEEN $5 AND $6) span,
        LATERAL (SELECT $2 = 'training' AND width > 512 coarse) way,
        LATERAL (SELECT max(step) last, sum(points)::bigint, finite, sum(total), min(low), max(high) FROM (
            SELECT last_step step, points, finite, total, low, high FROM metric_blocks
            WHERE coarse AND job_id = job AND name = $3 AND block > first / 256 AND block < last / 256
          UNION ALL
            SELECT step, 1, abs(value) < 1e290, CASE WHEN abs(value) < 1e290 THEN value END, value, value
            FROM unnest(CASE WHEN coarse THEN ARRAY[first, last - 512] ELSE ARRAY[first] END,
                        CASE WHEN coarse THEN ARRAY[first + 512, last] ELSE ARRAY[last] END) part (a, z),
              LATERAL (SELECT step, value FROM metrics WHERE job_id = job AND kind = $2 AND name = $3
                AND step BETWEEN a AND z AND (NOT coarse OR step / 256 IN (first / 256, last / 256))
                OFFSET 0) single) parts
          GROUP BY step / CASE WHEN coarse THEN (width + 255) / 256 * 256 ELSE width END, finite) bucket
      ORDER BY job, bucket.last)",
                     {NumbersParam({request.job_ids().begin(), request.job_ids().end()}),
                      name.first, name.second, request.buckets(),
                      absl::StrCat(request.has_first_step() ? request.first_step() : INT64_MIN),
                      absl::StrCat(request.has_last_step() ? request.last_step() : INT64_MAX)}));
  v1::SampleMetricResponse response;
  v1::Curve* curve = nullptr;
  for (const Row& row : rows) {
    if (curve == nullptr || curve->job_id() != row.Integer(0)) curve = response.add_curves();
    curve->set_job_id(row.Integer(0));
    curve->set_points(curve->points() + row.Integer(2));
    if (!row.Boolean(3)) {
      curve->add_broken_steps(row.Integer(1));
      continue;
    }
    curve->add_steps(row.Integer(1));
    curve->add_means(row.Real(4) / row.Real(2));
    curve->add_lows(row.Real(5));
    curve->add_highs(row.Real(6));
  }
  return response;
}

}  // namespace drover::store
