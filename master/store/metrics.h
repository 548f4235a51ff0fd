#pragma once

#include <string>

#include "master/store/logs.h"

// Metrics bypass the core, as logs do, and are also addressed by attempt and offset.
namespace drover::store {

// Stores the metrics of attempts that are or were on the reporting agent, and drops the rest.
absl::Status WriteMetrics(Database& database, const AgentReports& reports);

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

}  // namespace drover::store
