#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// Finds the validation that each of a trial's checkpoints belongs to. docs/guides/experiments.md
// has the rules.
namespace drover::searcher {

// The position of a line in an attempt's report file, and the step that the line reports.
struct ReportedAt {
  int64_t attempt = 0;
  int64_t offset = 0;
  int64_t step = 0;
};

struct Validation {
  ReportedAt at;
  double value = 0;
};

// A checkpoint.
struct ReportedCheckpoint {
  ReportedAt at;
  // The offsets of the nearest lines before and after the checkpoint whose step differs from its
  // own by more than one. Lines beyond them belong to another part of training, even if the step
  // counter has wrapped round to the same number.
  int64_t after = -1;
  int64_t before = INT64_MAX;
  // The offset of the first line between those two that has training metrics for the checkpoint's
  // step.
  std::optional<int64_t> trained;
};

// Returns each checkpoint's validation value, if it has one. Both arguments must be in the order
// reported.
std::vector<std::optional<double>> PairWithValidations(
    const std::vector<ReportedCheckpoint>& checkpoints, const std::vector<Validation>& validations);

}  // namespace drover::searcher
