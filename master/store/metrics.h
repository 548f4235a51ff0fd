#pragma once

#include <map>
#include <string>

#include "common/model/reference.h"
#include "master/store/logs.h"

// Metrics bypass the core, as logs do, and are also addressed by attempt and offset.
namespace drover::store {

// Stores the metrics of attempts that are or were on the reporting agent, and drops the rest.
// Returns the jobs and experiments that have new metrics.
absl::StatusOr<std::vector<Reference>> WriteMetrics(Database& database,
                                                    const AgentReports& reports);

// The end of a line in an attempt's report file.
struct MetricPosition {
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

// By job, and by names such as "validation/loss": the value at the highest step. A job gives its
// first 50 metrics, beginning with those of validation.
using LatestMetrics = std::map<int64_t, std::map<std::string, double>>;
absl::StatusOr<LatestMetrics> ReadLatestMetrics(Database& database,
                                                const std::vector<int64_t>& jobs);

}  // namespace drover::store
