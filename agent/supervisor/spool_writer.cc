#include "agent/supervisor/spool_writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string>

namespace drover::supervisor {

int64_t SpoolWriter::CopyFrom(int pipe) {
  std::array<char, 65536> buffer;
  const ssize_t got = read(pipe, buffer.data(), buffer.size());
  if (got > 0) Append({buffer.data(), static_cast<size_t>(got)});
  return got;
}

void SpoolWriter::NoteDropped() {
  if (dropped_ == 0) return;
  const std::string line = "\n[drover] " + std::to_string(dropped_) +
                           " bytes of output were dropped here: the node's log spool was full\n";
  if (write(log_, line.data(), line.size()) > 0) dropped_ = 0;
}

void SpoolWriter::Append(std::string_view bytes) {
  struct stat info {};
  fstat(log_, &info);
  ssize_t written = 0;
  // Once dropping, wait for real room, so that there is one gap and not many.
  if (std::min<int64_t>(info.st_size, info.st_blocks * 512) <
      (dropped_ > 0 ? limit_ / 2 : limit_)) {
    NoteDropped();
    written = std::max<ssize_t>(write(log_, bytes.data(), bytes.size()), 0);
  }
  dropped_ += std::ssize(bytes) - written;
}

}  // namespace drover::supervisor
