#pragma once

#include <absl/time/time.h>

#include <map>
#include <string>

#include "master/scheduler/types.h"

namespace drover::scheduler {

// Learns how long jobs run from those that have finished. A user's jobs of the same size count
// most. While there are few of them, the user's other jobs count too, and then all of the pool's.
class RunTimeEstimator {
 public:
  // The reference stays valid for as long as this object.
  RunTimes& HistoryOf(const std::string& user) { return users_[user]; }
  void SetHistory(const std::string& user, const RunTimes& history);
  void Observe(RunTimes& history, int64_t slot_millis, absl::Duration time_run);

  bool has_history() const { return pool_ != Histogram(); }
  absl::Duration Mean(const RunTimes& history, int64_t slot_millis) const;
  // Returns the median of the time still to come, among jobs that ran for longer than `elapsed`.
  absl::Duration MedianLeft(const RunTimes& history, int64_t slot_millis,
                            absl::Duration elapsed) const;

 private:
  // The result adds up to 1.
  Histogram Distribution(const RunTimes& history, int64_t slot_millis) const;

  std::map<std::string, RunTimes> users_;
  // The sum of all users' histograms.
  Histogram pool_ = {};
};

}  // namespace drover::scheduler
