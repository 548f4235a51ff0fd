#pragma once

#include <spdlog/sinks/base_sink.h>

#include <deque>
#include <mutex>

#include "common/base/text.h"
#include "common/base/time.h"
#include "drover/v1/operations.pb.h"

namespace drover::telemetry {

// Keeps the last lines of the master's own log. Thread-safe.
class LogBuffer : public spdlog::sinks::base_sink<std::mutex> {
 public:
  // Returns the lines whose numbers are greater than `number`.
  v1::Journal After(int64_t number) {
    v1::Journal journal;
    const std::lock_guard lock(mutex_);
    for (const v1::Journal::Line& line : lines_) {
      if (line.number() > number) *journal.add_lines() = line;
    }
    return journal;
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    if (lines_.size() == 2000) lines_.pop_front();
    v1::Journal::Line& line = lines_.emplace_back();
    line.set_number(++count_);
    *line.mutable_time() = ToProto(absl::FromChrono(message.time));
    line.set_level(spdlog::level::to_string_view(message.level).data());
    line.set_text(ToText({message.payload.data(), std::min<size_t>(message.payload.size(), 1000)}));
  }
  void flush_() override {}

  std::deque<v1::Journal::Line> lines_;
  int64_t count_ = 0;
};

}  // namespace drover::telemetry
