#pragma once

#include "master/service/parts.h"
#include "master/store/activity.h"

namespace drover::service {

// Stores how busy pools and jobs' GPUs are. A subject's samples are averaged over periods that grow
// with its age, up to five minutes, so that short jobs show detail and long ones stay small.
class ActivityRecorder {
 public:
  static constexpr absl::Duration kPeriod = absl::Seconds(5);

  explicit ActivityRecorder(const Parts& parts) : parts_(parts) {}

  // To be called every kPeriod.
  absl::Status Sample(absl::Time now);

 private:
  struct Sums {
    void Add(const v1::Reading& gpu);
    v1::Activity Mean() const;

    double samples = 0;
    double slots = 0;
    double slots_used = 0;
    double readings = 0;
    double utilization = 0;
    double memory_bytes = 0;
  };
  struct Subject {
    int64_t age = 0;
    bool seen = false;
    Sums sums;
  };

  Sums& See(const std::string& name);

  const Parts& parts_;
  std::map<std::string, Subject> subjects_;
};

}  // namespace drover::service
