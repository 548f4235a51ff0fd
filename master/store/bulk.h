#pragma once

#include <string>
#include <vector>

#include "common/ids.h"
#include "drover/v1/agent.pb.h"
#include "master/store/database.h"

// Logs and metrics, which go around the core. Both are addressed by attempt and offset, so
// storing one twice changes nothing.
namespace drover::store {

struct AgentReport {
  std::string agent;
  v1::Report report;
};

// Stores the logs and metrics of attempts that are live on the reporting agent, and drops the
// rest. Returns the jobs that have new output.
absl::StatusOr<std::vector<JobId>> WriteBulk(Database& database,
                                             const std::vector<const AgentReport*>& reports);

// The next part of an attempt's output from `offset`, a few MiB at most, without gaps or overlaps.
absl::StatusOr<std::vector<v1::LogChunk>> ReadLog(Database& database, AttemptId attempt,
                                                  int64_t offset);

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

}  // namespace drover::store
