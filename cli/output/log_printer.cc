#include "cli/output/log_printer.h"

#include <absl/strings/str_cat.h>

#include "cli/output/table.h"
#include "common/base/limits.h"

namespace drover::cli {

void LogPrinter::Print(const v1::LogChunk& chunk) {
  constexpr size_t kMaxLineBytes = 64 * limits::kKiB;
  const bool with_rank = options_.ranks && chunk.has_peers();
  if (!with_rank && !options_.timestamps) {
    out_ << chunk.data() << std::flush;
    return;
  }
  const std::string prefix = absl::StrCat(options_.timestamps ? LocalTime(chunk.time()) + " " : "",
                                          with_rank ? absl::StrCat("[", chunk.rank(), "] ") : "");
  Line& line = lines_[chunk.attempt_id()];
  for (const char byte : chunk.data()) {
    if (line.returned && byte != '\n' && byte != '\r') line = {.redrawn = true};
    if (line.prefix.empty()) line.prefix = prefix;
    line.returned = byte == '\r';
    if (byte != '\n' && byte != '\r') line.text += byte;
    if (byte == '\n' || line.text.size() > kMaxLineBytes)
      Show(chunk.attempt_id(), std::exchange(line, {}), /*complete=*/true);
  }
  if ((line.redrawn || line.returned) && !line.text.empty())
    Show(chunk.attempt_id(), line, /*complete=*/false);
  out_.flush();
}

void LogPrinter::Finish() {
  for (const auto& [attempt, line] : std::exchange(lines_, {})) {
    if (!line.text.empty()) Show(attempt, line, /*complete=*/true);
  }
}

void LogPrinter::Show(int64_t attempt, const Line& line, bool complete) {
  if (showing_ != 0) out_ << (options_.terminal ? "\r\033[K" : showing_ == attempt ? "\r" : "\n");
  out_ << line.prefix << line.text << (complete ? "\n" : "");
  showing_ = complete ? 0 : attempt;
}

}  // namespace drover::cli
