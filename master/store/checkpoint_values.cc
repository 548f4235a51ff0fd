// Finds the metric values of checkpoints, from the lines that were reported around them.

#include <absl/container/btree_map.h>

#include <algorithm>
#include <set>

#include "common/base/status.h"
#include "master/searcher/pairing.h"
#include "master/store/checkpoints.h"
#include "master/store/metric_chunk.h"

namespace drover::store {
namespace {

constexpr char kReportedCheckpoints[] = R"(
  SELECT job_id, attempt_id, report_offset, step, id FROM checkpoints
  WHERE job_id = ANY($1) AND complete ORDER BY 1, 2, 3)";

// The chunks around each checkpoint, as far as the first on each side that lies wholly there and
// has a line of another part of training.
constexpr char kSurroundingChunks[] = R"(
  SELECT attempt_id, kind, lines FROM metric_chunks WHERE ctid = ANY (ARRAY (
    SELECT near.ctid FROM checkpoints saved, (VALUES ('training'), ('validation')) kinds (of_kind),
      LATERAL (SELECT ctid FROM metric_chunks
        WHERE job_id = saved.job_id AND kind = of_kind AND attempt_id = saved.attempt_id
          AND last_offset >= coalesce((SELECT last_offset FROM metric_chunks
            WHERE job_id = saved.job_id AND kind = of_kind AND attempt_id = saved.attempt_id
              AND last_offset < report_offset AND (low_step < step - 1 OR high_step - 1 > step)
            ORDER BY last_offset DESC LIMIT 1), -9223372036854775807)
          AND last_offset <= coalesce((SELECT last_offset FROM metric_chunks
            WHERE job_id = saved.job_id AND kind = of_kind AND attempt_id = saved.attempt_id
              AND last_offset > report_offset AND first_offset > report_offset
              AND (low_step < step - 1 OR high_step - 1 > step)
            ORDER BY last_offset LIMIT 1), 9223372036854775807) OFFSET 0) near
    WHERE saved.job_id = ANY($1) AND complete)))";

// The searcher's metric, in the chunks that have a step near one of a checkpoint.
constexpr char kValidations[] = R"(
  SELECT job_id, attempt_id, lines, substring(series FROM (part ->> 0)::integer FOR (part ->> 1)::integer)
  FROM (SELECT job_id job, array_agg(step::float8 ORDER BY step) steps,
          (SELECT metric FROM experiment_specs WHERE id = experiment_id)
        FROM checkpoints WHERE job_id = ANY($1) GROUP BY job_id, experiment_id) saved,
    LATERAL (SELECT *, names -> metric part FROM metric_chunks WHERE job_id = job AND kind = 'validation'
      AND width_bucket(high_step::float8 + 1, steps) > width_bucket(low_step::float8 - 2, steps) OFFSET 0) found
  WHERE part IS NOT NULL ORDER BY job_id, attempt_id, last_offset)";

struct ReportedLine {
  int64_t step = 0;
  bool has_training = false;
};
using LinesByOffset = absl::btree_map<int64_t, ReportedLine>;

bool AreNear(int64_t step, int64_t other) {
  return static_cast<uint64_t>(std::max(step, other)) -
             static_cast<uint64_t>(std::min(step, other)) <=
         1;
}

searcher::ReportedCheckpoint WithSurroundings(searcher::ReportedAt at, const LinesByOffset& lines) {
  searcher::ReportedCheckpoint checkpoint = {at};
  auto line = lines.lower_bound(at.offset);
  while (line != lines.begin() && AreNear(std::prev(line)->second.step, at.step)) --line;
  if (line != lines.begin()) checkpoint.after = std::prev(line)->first;
  for (; line != lines.end(); ++line) {
    const auto& [offset, reported] = *line;
    if (offset > at.offset && !AreNear(reported.step, at.step)) {
      checkpoint.before = offset;
      break;
    }
    if (!checkpoint.trained && reported.has_training && reported.step == at.step &&
        offset > checkpoint.after)
      checkpoint.trained = offset;
  }
  return checkpoint;
}

absl::StatusOr<std::map<int64_t, LinesByOffset>> ReadSurroundings(Database& database,
                                                                  const Params& jobs) {
  ASSIGN_OR_RETURN(const Rows chunks, database.Query(kSurroundingChunks, jobs));
  std::map<int64_t, LinesByOffset> by_attempt;
  for (const Row& row : chunks) {
    ASSIGN_OR_RETURN(const std::vector<MetricLine> lines, DecodeLines(row.Text(2)));
    for (LinesByOffset& known = by_attempt[row.Integer(0)]; const MetricLine& line : lines) {
      ReportedLine& reported = known[line.offset];
      reported = {line.step, reported.has_training || row.Text(1) == "training"};
    }
  }
  return by_attempt;
}

struct TrialReports {
  std::vector<std::string> ids;
  std::vector<searcher::ReportedCheckpoint> checkpoints;
  std::vector<searcher::Validation> validations;
};

absl::Status ReadTrialReports(Database& database, const Params& jobs,
                              std::map<int64_t, TrialReports>& by_job) {
  ASSIGN_OR_RETURN(const Rows checkpoints, database.Query(kReportedCheckpoints, jobs));
  ASSIGN_OR_RETURN(auto surroundings, ReadSurroundings(database, jobs));
  for (const Row& row : checkpoints) {
    TrialReports& reports = by_job[row.Integer(0)];
    reports.ids.push_back(row.Text(4));
    reports.checkpoints.push_back(WithSurroundings({row.Integer(1), row.Integer(2), row.Integer(3)},
                                                   surroundings[row.Integer(1)]));
  }
  ASSIGN_OR_RETURN(const Rows validations, database.Query(kValidations, jobs));
  for (const Row& row : validations) {
    ASSIGN_OR_RETURN(std::vector<MetricLine> lines, DecodeLines(row.Text(2)));
    RETURN_IF_ERROR(DecodeSeries("", row.Text(3), lines));
    for (const MetricLine& line : lines) {
      if (line.values.empty()) continue;
      by_job[row.Integer(0)].validations.push_back(
          {{row.Integer(1), line.offset, line.step}, line.values[0].second});
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddMetricValues(Database& database, std::vector<v1::Checkpoint>& checkpoints) {
  std::map<int64_t, TrialReports> by_job;
  std::vector<int64_t> jobs;
  for (const v1::Checkpoint& checkpoint : checkpoints) {
    if (checkpoint.experiment_id() != 0 && by_job.try_emplace(checkpoint.job_id()).second)
      jobs.push_back(checkpoint.job_id());
  }
  if (jobs.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(ReadTrialReports(database, {NumbersParam(jobs)}, by_job));

  std::map<std::string, std::optional<double>> values;
  for (const auto& [job, reports] : by_job) {
    for (size_t index = 0; const auto& value :
                           searcher::PairWithValidations(reports.checkpoints, reports.validations))
      values[reports.ids[index++]] = value;
  }
  for (v1::Checkpoint& checkpoint : checkpoints) {
    if (const std::optional<double> value = values[checkpoint.location().id()])
      checkpoint.set_value(*value);
  }
  return absl::OkStatus();
}

}  // namespace drover::store
