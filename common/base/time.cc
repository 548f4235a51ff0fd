#include "common/base/time.h"

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace drover {

google::protobuf::Timestamp ToProto(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp result;
  result.set_seconds(parts.tv_sec);
  result.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return result;
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  google::protobuf::Duration result;
  result.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  result.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration)));
  return result;
}

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

absl::Time SteadyNow() {
  // With the offset, a default absl::Time is long past even on a machine that has just booted.
  return absl::UnixEpoch() + absl::Hours(10000) +
         absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

std::string RoughDuration(absl::Duration duration) {
  absl::Duration unit = absl::Milliseconds(1);
  if (duration >= absl::Seconds(1)) unit = absl::Seconds(1);
  if (duration >= absl::Hours(1)) unit = absl::Minutes(1);
  return absl::FormatDuration(absl::Trunc(duration, unit));
}

bool SleepUnlessStopped(const std::stop_token& stop, absl::Duration duration) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoMicroseconds(duration),
                                         [] { return false; });
  return !stop.stop_requested();
}

}  // namespace drover
