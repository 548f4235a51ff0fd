#pragma once

#include <map>
#include <string>

#include "common/model/reference.h"
#include "drover/v1/api.pb.h"
#include "master/store/database.h"
#include "master/store/metric_chunk.h"

// Reads of stored metrics. metric_writer.h has the writes, and curves.h the reads for charts.
namespace drover::store {

// The end of a line in an attempt's report file.
struct MetricPosition {
  auto operator<=>(const MetricPosition&) const = default;

  int64_t attempt = 0;
  int64_t offset = 0;
};

// Appends the points of up to `lines` report lines after `position`, and advances `position` past
// them. An empty `group` means all groups. Returns how many lines were read.
absl::StatusOr<int> ReadMetrics(Database& database, JobId job, const std::string& group, int lines,
                                MetricPosition& position,
                                google::protobuf::RepeatedPtrField<v1::MetricPoint>& points);

// Returns the position just before the job's last line with metrics of this group.
absl::StatusOr<MetricPosition> PositionBeforeLastMetrics(Database& database, JobId job,
                                                         const std::string& group);

// Passes the lines of each of the job's chunks of one kind, in order, with their attempt.
absl::Status ForEachChunk(Database& database, JobId job, const std::string& kind,
                          absl::FunctionRef<void(int64_t, const std::vector<MetricLine>&)> visit);

// By job, and by names such as "validation/loss": the value at the highest step. A job gives up to
// `per_job` metrics, beginning with those of validation, and never more than the first 1,000 of
// each kind that it has reported.
using LatestMetrics = std::map<int64_t, std::map<std::string, double>>;
absl::StatusOr<LatestMetrics> ReadLatestMetrics(Database& database, size_t per_job,
                                                const std::vector<int64_t>& jobs);

}  // namespace drover::store
