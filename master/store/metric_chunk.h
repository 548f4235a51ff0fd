#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

// The encoding of a row of `metric_chunks`. It is a released format.
//
//   lines   For each line, three signed varints: the differences of its offset, step and time from
//           those of the line before.
//   names   JSON. For each metric, the position (from 1) and the length of its part of `series`.
//   series  For each metric: a Summary of 48 bytes, then a byte with the index of each line that
//           has a value, unless all have one, and then the values as little-endian doubles.
namespace drover::store {

// The values of one kind, training or validation, on one line of a report file.
struct MetricLine {
  int64_t offset = 0;
  int64_t step = 0;
  int64_t unix_micros = 0;
  std::vector<std::pair<std::string, double>> values;
};

// Some values of one metric. A value is broken if it is NaN, or so large that a sum might overflow.
struct Summary {
  static constexpr size_t kBytes = 48;

  void Add(int64_t step, double value);
  void Add(const Summary& other);

  int64_t finite = 0;
  int64_t broken = 0;
  int64_t last_finite_step = INT64_MIN;
  int64_t last_broken_step = INT64_MIN;
  double total = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

struct MetricChunk {
  // An estimate of its size in the database.
  int64_t bytes() const;

  int64_t first_offset = 0;
  int64_t last_offset = 0;
  int64_t low_step = 0;
  int64_t high_step = 0;
  int64_t line_count = 0;
  // It has 256 lines, or a MiB of values.
  bool is_full = false;
  std::string lines;
  std::string names;
  std::string series;
};

// Encodes the lines in order. All chunks but the last are full.
std::vector<MetricChunk> EncodeChunks(std::span<const MetricLine> lines);

// The decoders return DATA_LOSS for anything that EncodeChunks cannot have written.

// Returns the lines without their values.
absl::StatusOr<std::vector<MetricLine>> DecodeLines(absl::string_view lines);
// Adds the values of one metric to the lines, from its part of `series`.
absl::Status DecodeSeries(const std::string& name, absl::string_view part,
                          std::vector<MetricLine>& lines);
// Needs only the first Summary::kBytes of a metric's part.
absl::StatusOr<Summary> DecodeSummary(absl::string_view part);
absl::StatusOr<std::vector<MetricLine>> DecodeChunk(absl::string_view lines,
                                                    absl::string_view names,
                                                    absl::string_view series);

}  // namespace drover::store
