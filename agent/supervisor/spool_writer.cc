#include "agent/supervisor/spool_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace drover::supervisor {
namespace {

constexpr size_t kHeldBytes = size_t{1} << 20;

int64_t DailyBytesIn(const char* limits) {
  const char* comma = strchr(limits, ',');
  return comma != nullptr ? strtoll(comma + 1, nullptr, 10) : INT64_MAX;
}

}  // namespace

SpoolWriter::SpoolWriter(int log, const char* limits)
    : log_(log), spool_bytes_(strtoll(limits, nullptr, 10)), credit_(DailyBytesIn(limits)) {}

int64_t SpoolWriter::CopyFrom(int pipe) {
  std::array<char, 65536> buffer;
  const ssize_t got = read(pipe, buffer.data(), buffer.size());
  if (got <= 0) return got;
  held_.append(buffer.data(), got);
  Flush(/*last=*/false);
  if (held_.size() > 2 * kHeldBytes) {
    dropped_ += static_cast<int64_t>(held_.size() - kHeldBytes);
    held_.erase(0, held_.size() - kHeldBytes);
  }
  return got;
}

void SpoolWriter::Flush(bool last) {
  if (held_.empty() || (!last && !HasRoom())) return;
  if (dropped_ > 0) {
    const std::string line = "\n[drover] " + std::to_string(dropped_) +
                             " bytes of output were dropped here: " + obstacle_ + "\n";
    if (write(log_, line.data(), line.size()) != std::ssize(line)) return;
    dropped_ = 0;
  }
  const ssize_t written = std::max<ssize_t>(write(log_, held_.data(), held_.size()), 0);
  credit_.Spend(written);
  held_.erase(0, written);
  if (!held_.empty()) obstacle_ = "the node's disk was full";
}

bool SpoolWriter::HasRoom() {
  struct stat info {};
  fstat(log_, &info);
  // Once dropping, wait for real room, so that there is one gap and not many.
  if (std::min<int64_t>(info.st_size, info.st_blocks * 512) >=
      spool_bytes_ / (dropped_ > 0 ? 2 : 1)) {
    obstacle_ = "the node's log spool was full";
    return false;
  }
  if (credit_.Covers(std::ssize(held_))) return true;
  obstacle_ = "the task wrote more than the agent's log_daily_limit";
  return false;
}

}  // namespace drover::supervisor
