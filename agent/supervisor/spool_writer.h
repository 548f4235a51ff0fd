#pragma once

#include <cstdint>
#include <string>

#include "common/base/token_bucket.h"

namespace drover::supervisor {

// Appends output to the log, and never makes the command wait. While a limit is reached or the disk
// is full, it buffers the newest output in memory and drops older output. A line in the log later
// says how much was dropped.
class SpoolWriter {
 public:
  // `limits` is the supervisor's SPOOL,DAILY argument, in bytes.
  SpoolWriter(int log, const char* limits);

  // Reads from `pipe` once, and writes or buffers the data. Returns the result of read(2).
  int64_t CopyFrom(int pipe);
  // Writes the buffered output, if it can. With `last`, the limits are ignored.
  void Flush(bool last);

  // The number of bytes that have been read, and are neither in the log nor reported there as
  // dropped.
  int64_t unwritten() const { return dropped_ + static_cast<int64_t>(pending_.size()); }

 private:
  bool IsWithinLimits();

  int log_;
  int64_t spool_bytes_;
  TokenBucket daily_budget_;
  std::string pending_;
  int64_t dropped_ = 0;
  const char* drop_reason_ = "";
};

}  // namespace drover::supervisor
