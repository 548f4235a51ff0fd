#include "agent/metrics/event_file.h"

#include <absl/strings/str_cat.h>
#include <boost/crc.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <cstring>
#include <optional>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "tensorboard/event.pb.h"

namespace drover::agent {
namespace {

static_assert(std::endian::native == std::endian::little);

// A record is its length, that number's checksum, the data, and the data's checksum.
constexpr int64_t kHeaderBytes = 12;
constexpr int64_t kChecksumBytes = 4;
constexpr int64_t kTailBytes = 16;

template <typename Number>
Number Load(absl::string_view bytes) {
  Number number = 0;
  std::memcpy(&number, bytes.data(), std::min(sizeof number, bytes.size()));
  return number;
}

// The checksum is CRC-32C, rotated and offset.
bool HasValidChecksum(absl::string_view data_and_checksum) {
  const size_t length = data_and_checksum.size() - kChecksumBytes;
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(data_and_checksum.data(), length);
  return std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8 ==
         Load<uint32_t>(data_and_checksum.substr(length));
}

// TensorFlow 2 and Keras write a scalar as a tensor without dimensions.
std::optional<double> ScalarOf(const tensorboard::Value& value) {
  if (value.has_simple_value()) return value.simple_value();
  const tensorboard::Tensor& tensor = value.tensor();
  if (!tensor.shape().dimensions().empty()) return std::nullopt;
  if (tensor.type() == 1 && tensor.floats_size() == 1) return tensor.floats(0);
  if (tensor.type() == 1 && tensor.content().size() == sizeof(float))
    return Load<float>(tensor.content());
  if (tensor.type() == 2 && tensor.doubles_size() == 1) return tensor.doubles(0);
  if (tensor.type() == 2 && tensor.content().size() == sizeof(double))
    return Load<double>(tensor.content());
  return std::nullopt;
}

// Returns the double that prints as the float does, so that 0.1 stays 0.1.
double WithoutNoise(double value) {
  if (!std::isfinite(value) || std::abs(value) > FLT_MAX || static_cast<float>(value) != value)
    return value;
  std::array<char, 32> text{};
  std::to_chars(text.data(), text.data() + text.size() - 1, static_cast<float>(value));
  return std::strtod(text.data(), nullptr);
}

bool AddScalars(absl::string_view data, std::vector<Scalar>& scalars) {
  tensorboard::Event event;
  if (!event.ParseFromArray(data.data(), static_cast<int>(data.size()))) return false;
  for (const tensorboard::Value& value : event.summary().value()) {
    const std::optional<double> number = ScalarOf(value);
    if (number && value.tag().size() <= limits::kMetricNameBytes && IsText(value.tag()))
      scalars.push_back({std::clamp<int64_t>(event.step(), 0, int64_t{1} << 53), value.tag(),
                         WithoutNoise(*number)});
  }
  return true;
}

std::string TailOf(const EventSource& file, int64_t offset) {
  const int64_t length = std::min(offset, kTailBytes);
  return file.read(offset - length, length);
}

}  // namespace

bool IsContinuation(const EventSource& file, const v1::CollectorState::EventFile& position) {
  return file.size >= position.offset() && TailOf(file, position.offset()) == position.tail();
}

void SkipEvents(const EventSource& file, v1::CollectorState::EventFile& position) {
  position.set_offset(file.size);
  position.set_tail(TailOf(file, file.size));
}

absl::Status ReadEvents(const EventSource& file, v1::CollectorState::EventFile& position,
                        size_t max_scalars, std::vector<Scalar>& scalars) {
  absl::Status status;
  int64_t offset = position.offset();
  const auto damaged = [&] {
    status.Update(absl::DataLossError(absl::StrCat("the record at byte ", offset, " is damaged")));
  };
  while (scalars.size() < max_scalars && file.size - offset >= kHeaderBytes + kChecksumBytes) {
    const std::string header = file.read(offset, kHeaderBytes);
    if (header.size() < kHeaderBytes || !HasValidChecksum(header)) {
      damaged();
      break;
    }
    const auto length = Load<uint64_t>(header);
    if (length > static_cast<uint64_t>(file.size - offset - kHeaderBytes - kChecksumBytes)) break;
    // A large record is an image or a graph.
    if (length <= limits::kEventBytes) {
      const std::string record = file.read(offset + kHeaderBytes, length + kChecksumBytes);
      if (record.size() < length + kChecksumBytes) break;
      if (!HasValidChecksum(record) ||
          !AddScalars(absl::string_view(record).substr(0, length), scalars))
        damaged();
    }
    offset += kHeaderBytes + static_cast<int64_t>(length) + kChecksumBytes;
  }
  if (offset != position.offset()) position.set_tail(TailOf(file, offset));
  position.set_offset(offset);
  return status;
}

}  // namespace drover::agent
