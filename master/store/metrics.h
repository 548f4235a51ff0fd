#pragma once

#include <string>

#include "master/store/logs.h"

// Metrics go around the core, as logs do, and are addressed in the same way.
namespace drover::store {

// Stores those of attempts that are live on the reporting agent, and drops the rest.
absl::Status WriteMetrics(Database& database, const AgentReports& reports);

// The end of a line in an attempt's report file.
struct MetricPosition {
  int64_t attempt = 0;
  int64_t offset = 0;
};

// The points of up to `lines` report lines after `position`, which moves past them. `group` may
// be empty, for all. Returns how many lines that was.
absl::StatusOr<int> ReadMetrics(Database& database, JobId job, const std::string& group, int lines,
                                MetricPosition& position,
                                google::protobuf::RepeatedPtrField<v1::MetricPoint>& points);

absl::StatusOr<MetricPosition> BeforeLastMetrics(Database& database, JobId job,
                                                 const std::string& group);

}  // namespace drover::store
