#pragma once

#include <map>
#include <ostream>
#include <string>

#include "drover/v1/api.pb.h"

namespace drover::cli {

// Prints logs. Lines that need a prefix, for their rank or their time, are kept apart and whole. A
// line that a carriage return redraws, as a progress bar's is, shows as it changes.
class LogPrinter {
 public:
  struct Options {
    bool ranks = true;
    bool timestamps = false;
    // Whether a line can be erased, to make room for another task's.
    bool terminal = false;
  };

  LogPrinter(std::ostream& out, Options options) : out_(out), options_(options) {}

  void Print(const v1::LogChunk& chunk);
  void Finish();

 private:
  struct Line {
    std::string prefix;
    std::string text;
    bool redrawn = false;
    // The last byte was a carriage return, so the next either ends the line or starts it over.
    bool returned = false;
  };

  void Show(int64_t attempt, const Line& line, bool complete);

  std::ostream& out_;
  const Options options_;
  std::map<int64_t, Line> lines_;
  // The attempt whose incomplete line the cursor is in, or zero.
  int64_t showing_ = 0;
};

}  // namespace drover::cli
