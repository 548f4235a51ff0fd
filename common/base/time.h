#pragma once

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <google/protobuf/duration.pb.h>
#include <google/protobuf/timestamp.pb.h>

#include <stop_token>

namespace drover {

google::protobuf::Timestamp ToProto(absl::Time time);
google::protobuf::Duration ToProto(absl::Duration duration);
absl::Time FromProto(const google::protobuf::Timestamp& time);
absl::Duration FromProto(const google::protobuf::Duration& duration);

// Reads a monotonic clock, for deadlines and timeouts that a change of the wall clock must not
// affect. The result is not a calendar time.
absl::Time SteadyNow();

// Formats a duration for people, rounded down: "250ms", "12s" or "3h20m".
std::string RoughDuration(absl::Duration duration);

// Sleeps and returns true. Returns false as soon as a stop is requested.
bool SleepUnlessStopped(const std::stop_token& stop, absl::Duration duration);

}  // namespace drover
