#pragma once

#include <cstdint>
#include <string_view>

namespace drover::supervisor {

// Appends output to the log. It never makes the command wait: what does not fit is dropped, and a
// line in its place says how much.
class SpoolWriter {
 public:
  SpoolWriter(int log, int64_t limit) : log_(log), limit_(limit) {}

  // Copies one read's worth. Returns what read(2) did.
  int64_t CopyFrom(int pipe);
  // Writes the line about dropped output, if one is owed.
  void NoteDropped();

 private:
  void Append(std::string_view bytes);

  int log_;
  int64_t limit_;
  int64_t dropped_ = 0;
};

}  // namespace drover::supervisor
