#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "common/model/reference.h"
#include "master/store/logs.h"
#include "master/store/metric_chunk.h"

// Metrics bypass the core, as logs do, and are also addressed by attempt and offset.
namespace drover::store {

// The lines of one kind from one of an attempt's report files. Their offsets rise.
struct MetricStream {
  auto operator<=>(const MetricStream&) const = default;

  int64_t job = 0;
  // "training" or "validation".
  std::string kind;
  int64_t attempt = 0;
  // Whether they are from the file of collected metrics, whose offsets are negative.
  bool collected = false;
};

// Lines to be stored.
class MetricBatch {
 public:
  // Ignores a line without values, and one that does not follow the others of its stream.
  void Add(int64_t job, const std::string& kind, int64_t attempt, MetricLine line);

  // Stores the lines that follow what each stream already has, so that sending one again changes
  // nothing. Returns the jobs that have new metrics. Nothing else may change their metrics
  // meanwhile.
  absl::StatusOr<std::vector<int64_t>> Write(Database& database) &&;

  int64_t value_count() const { return value_count_; }

 private:
  std::map<MetricStream, std::vector<MetricLine>> streams_;
  int64_t value_count_ = 0;
};

// Keeps others from changing the jobs' metrics until the transaction ends.
absl::Status LockMetrics(Database& transaction, const std::vector<int64_t>& jobs);

// Stores the metrics of attempts that are or were on the reporting agent, and drops the rest.
// Returns the jobs and experiments that have new metrics.
absl::StatusOr<std::vector<Reference>> WriteMetrics(Database& database,
                                                    const AgentReports& reports);

// Deletes the attempts' metrics and their jobs' profiles. Validation metrics within one step of a
// stored checkpoint are kept, since they rank that checkpoint.
absl::Status DropMetrics(Database& database, const std::vector<int64_t>& attempts);

}  // namespace drover::store
