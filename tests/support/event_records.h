#pragma once

#include <boost/crc.hpp>

#include <bit>
#include <string>

#include "agent/metrics/event_file.h"

namespace drover::test {

template <typename Number>
std::string BytesOf(Number number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return {bytes.begin(), bytes.end()};
}

// Frames the data as a TFRecord.
inline std::string EventRecord(absl::string_view data) {
  const auto with_checksum = [](const std::string& bytes) {
    boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
    crc.process_bytes(bytes.data(), bytes.size());
    return bytes + BytesOf(std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xa282ead8);
  };
  return with_checksum(BytesOf(uint64_t{data.size()})) + with_checksum(std::string(data));
}

// `content` must outlive the result.
inline agent::EventSource SourceOf(const std::string& content) {
  return {std::ssize(content),
          [&content](int64_t offset, size_t length) { return content.substr(offset, length); }};
}

}  // namespace drover::test
