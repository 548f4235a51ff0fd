#include "master/store/metric_chunk.h"

#include <absl/container/btree_map.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "common/base/status.h"

namespace drover::store {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

// A line's index takes one byte.
constexpr size_t kMaxChunkLines = 256;
constexpr size_t kMaxChunkValues = 1 << 17;
// The fixed columns, PostgreSQL's header and the entry in the index.
constexpr int64_t kRowBytes = 170;

absl::Status DamagedChunk() { return absl::DataLossError("database: stored metrics are damaged"); }

template <typename Number>
void AppendFixed(Number number, std::string& out) {
  std::array<uint8_t, 8> bytes{};
  CodedOutputStream::WriteLittleEndian64ToArray(std::bit_cast<uint64_t>(number), bytes.data());
  out.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

// `bytes` must have eight at `position`.
template <typename Number>
Number ReadFixed(absl::string_view bytes, size_t position) {
  uint64_t bits = 0;
  CodedInputStream::ReadLittleEndian64FromArray(
      reinterpret_cast<const uint8_t*>(bytes.data()) + position, &bits);
  return std::bit_cast<Number>(bits);
}

// The difference wraps around, so any two numbers have one.
void AppendDifference(int64_t number, int64_t previous, std::string& out) {
  const uint64_t difference = static_cast<uint64_t>(number) - static_cast<uint64_t>(previous);
  std::array<uint8_t, 10> bytes{};
  const uint8_t* end = CodedOutputStream::WriteVarint64ToArray(
      WireFormatLite::ZigZagEncode64(static_cast<int64_t>(difference)), bytes.data());
  out.append(reinterpret_cast<const char*>(bytes.data()), end - bytes.data());
}

bool AddDifference(CodedInputStream& input, int64_t& number) {
  uint64_t encoded = 0;
  if (!input.ReadVarint64(&encoded)) return false;
  number = static_cast<int64_t>(static_cast<uint64_t>(number) +
                                static_cast<uint64_t>(WireFormatLite::ZigZagDecode64(encoded)));
  return true;
}

void AppendSummary(const Summary& summary, std::string& out) {
  AppendFixed(summary.finite | summary.broken << 32, out);
  AppendFixed(summary.last_finite_step, out);
  AppendFixed(summary.last_broken_step, out);
  for (const double number : {summary.total, summary.low, summary.high}) AppendFixed(number, out);
}

MetricChunk EncodeChunk(std::span<const MetricLine> lines) {
  struct Series {
    Summary summary;
    std::string indexes;
    std::string values;
  };
  absl::btree_map<absl::string_view, Series> by_name;
  MetricChunk chunk = {.first_offset = lines.front().offset,
                       .last_offset = lines.back().offset,
                       .low_step = INT64_MAX,
                       .high_step = INT64_MIN,
                       .line_count = std::ssize(lines)};
  const MetricLine origin;
  for (size_t index = 0; index < lines.size(); ++index) {
    const MetricLine& line = lines[index];
    const MetricLine& previous = index == 0 ? origin : lines[index - 1];
    AppendDifference(line.offset, previous.offset, chunk.lines);
    AppendDifference(line.step, previous.step, chunk.lines);
    AppendDifference(line.unix_micros, previous.unix_micros, chunk.lines);
    chunk.low_step = std::min(chunk.low_step, line.step);
    chunk.high_step = std::max(chunk.high_step, line.step);
    for (const auto& [name, value] : line.values) {
      Series& series = by_name[name];
      series.summary.Add(line.step, value);
      series.indexes.push_back(static_cast<char>(index));
      AppendFixed(value, series.values);
    }
  }
  nlohmann::json names = nlohmann::json::object();
  for (const auto& [name, series] : by_name) {
    const size_t start = chunk.series.size();
    AppendSummary(series.summary, chunk.series);
    if (series.indexes.size() < lines.size()) chunk.series += series.indexes;
    chunk.series += series.values;
    names[std::string(name)] = {start + 1, chunk.series.size() - start};
  }
  chunk.names = names.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return chunk;
}

}  // namespace

void Summary::Add(int64_t step, double value) {
  Add(std::abs(value) < 1e290 ? Summary{.finite = 1,
                                        .last_finite_step = step,
                                        .total = value,
                                        .low = value,
                                        .high = value}
                              : Summary{.broken = 1, .last_broken_step = step});
}

void Summary::Add(const Summary& other) {
  finite += other.finite;
  broken += other.broken;
  last_finite_step = std::max(last_finite_step, other.last_finite_step);
  last_broken_step = std::max(last_broken_step, other.last_broken_step);
  total += other.total;
  low = std::min(low, other.low);
  high = std::max(high, other.high);
}

int64_t MetricChunk::bytes() const {
  return kRowBytes + std::ssize(lines) + std::ssize(names) + std::ssize(series);
}

std::vector<MetricChunk> EncodeChunks(std::span<const MetricLine> lines) {
  std::vector<MetricChunk> chunks;
  while (!lines.empty()) {
    size_t count = 0;
    size_t values = 0;
    const auto is_full = [&] { return count == kMaxChunkLines || values >= kMaxChunkValues; };
    while (count < lines.size() && !is_full()) values += lines[count++].values.size();
    chunks.emplace_back(EncodeChunk(lines.first(count))).is_full = is_full();
    lines = lines.subspan(count);
  }
  return chunks;
}

absl::StatusOr<std::vector<MetricLine>> DecodeLines(absl::string_view lines) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(lines.data()),
                         static_cast<int>(lines.size()));
  std::vector<MetricLine> decoded;
  for (MetricLine line; input.CurrentPosition() < std::ssize(lines); decoded.push_back(line)) {
    if (decoded.size() == kMaxChunkLines || !AddDifference(input, line.offset) ||
        !AddDifference(input, line.step) || !AddDifference(input, line.unix_micros))
      return DamagedChunk();
  }
  return decoded;
}

absl::StatusOr<Summary> DecodeSummary(absl::string_view part) {
  if (part.size() < Summary::kBytes) return DamagedChunk();
  const auto counts = ReadFixed<uint64_t>(part, 0);
  return Summary{.finite = static_cast<int64_t>(counts & UINT32_MAX),
                 .broken = static_cast<int64_t>(counts >> 32),
                 .last_finite_step = ReadFixed<int64_t>(part, 8),
                 .last_broken_step = ReadFixed<int64_t>(part, 16),
                 .total = ReadFixed<double>(part, 24),
                 .low = ReadFixed<double>(part, 32),
                 .high = ReadFixed<double>(part, 40)};
}

absl::Status DecodeSeries(const std::string& name, absl::string_view part,
                          std::vector<MetricLine>& lines) {
  ASSIGN_OR_RETURN(const Summary summary, DecodeSummary(part));
  part.remove_prefix(Summary::kBytes);
  const auto count = static_cast<size_t>(summary.finite + summary.broken);
  const size_t indexes = count < lines.size() ? count : 0;
  if (part.size() != indexes + count * sizeof(double)) return DamagedChunk();
  for (size_t number = 0; number < count; ++number) {
    const size_t index = indexes == 0 ? number : static_cast<uint8_t>(part[number]);
    if (index >= lines.size()) return DamagedChunk();
    lines[index].values.emplace_back(name,
                                     ReadFixed<double>(part, indexes + number * sizeof(double)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<MetricLine>> DecodeChunk(absl::string_view lines,
                                                    absl::string_view names,
                                                    absl::string_view series) {
  ASSIGN_OR_RETURN(std::vector<MetricLine> decoded, DecodeLines(lines));
  const nlohmann::json parts = nlohmann::json::parse(names, nullptr, /*allow_exceptions=*/false);
  if (!parts.is_object()) return DamagedChunk();
  for (const auto& [name, part] : parts.get_ref<const nlohmann::json::object_t&>()) {
    if (!part.is_array() || part.size() != 2 || !part[0].is_number_unsigned() ||
        !part[1].is_number_unsigned() || part[0].get<size_t>() - 1 > series.size())
      return DamagedChunk();
    RETURN_IF_ERROR(DecodeSeries(
        name, series.substr(part[0].get<size_t>() - 1, part[1].get<size_t>()), decoded));
  }
  return decoded;
}

}  // namespace drover::store
