#include "agent/supervisor/spool_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace drover::supervisor {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20;

int64_t ParseDailyBytes(const char* limits) {
  const char* comma = strchr(limits, ',');
  return comma != nullptr ? strtoll(comma + 1, nullptr, 10) : INT64_MAX;
}

}  // namespace

SpoolWriter::SpoolWriter(int log, const char* limits)
    : log_(log),
      spool_bytes_(strtoll(limits, nullptr, 10)),
      daily_budget_(ParseDailyBytes(limits)) {}

int64_t SpoolWriter::CopyFrom(int pipe) {
  std::array<char, 65536> buffer;
  const ssize_t bytes_read = read(pipe, buffer.data(), buffer.size());
  if (bytes_read <= 0) return bytes_read;
  pending_.append(buffer.data(), bytes_read);
  Flush(/*last=*/false);
  if (pending_.size() > 2 * kBufferBytes) {
    dropped_ += static_cast<int64_t>(pending_.size() - kBufferBytes);
    pending_.erase(0, pending_.size() - kBufferBytes);
  }
  return bytes_read;
}

void SpoolWriter::Flush(bool last) {
  if (pending_.empty() || (!last && !IsWithinLimits())) return;
  if (dropped_ > 0) {
    const std::string line = "\n[drover] " + std::to_string(dropped_) +
                             " bytes of output were dropped here: " + drop_reason_ + "\n";
    if (write(log_, line.data(), line.size()) != std::ssize(line)) return;
    dropped_ = 0;
  }
  const ssize_t written = std::max<ssize_t>(write(log_, pending_.data(), pending_.size()), 0);
  daily_budget_.Spend(written);
  pending_.erase(0, written);
  if (!pending_.empty()) drop_reason_ = "the node's disk was full";
}

bool SpoolWriter::IsWithinLimits() {
  struct stat info {};
  fstat(log_, &info);
  // Once output has been dropped, wait until the spool is half empty, so that there is one gap and
  // not many.
  if (std::min<int64_t>(info.st_size, info.st_blocks * 512) >=
      spool_bytes_ / (dropped_ > 0 ? 2 : 1)) {
    drop_reason_ = "the node's log spool was full";
    return false;
  }
  if (daily_budget_.Covers(std::ssize(pending_))) return true;
  drop_reason_ = "the task wrote more than the agent's log_daily_limit";
  return false;
}

}  // namespace drover::supervisor
