#pragma once
#include <atomic>
#include <functional>
#include <mutex>

#include "agent/health/liveness_tracker.h"
#include "agent/health/processes.h"
#include "agent/runtime/attempt_folder.h"

namespace drover::agent {

// Samples the signs of life of one running task. Thread-safe.
class TaskMonitor {
 public:
  // `find_supervisors` returns the processes below which the task's own are, and may block.
  TaskMonitor(const AttemptFolder& folder, std::function<std::vector<pid_t>()> find_supervisors);

  absl::Duration period() const { return period_; }
  void SetGpusBusy(std::optional<bool> busy) { gpus_busy_ = busy; }

  // These two may block.
  v1::Liveness Sample();
  v1::Inspection Inspect();

  // Whether a sample has shown that the task did anything, since this last returned true. It does
  // so less often as the task ages. Only one thread may call it.
  bool TakeActivity();

  // Whether the master must be told of `now`, when it was last told of `reported`.
  bool IsNews(const v1::Liveness& now, const v1::Liveness& reported) const;

 private:
  std::vector<pid_t> Supervisors();
  std::optional<int64_t> FilesStamp(absl::Time now, const std::vector<ProcessInfo>& processes);

  const AttemptFolder& folder_;
  const std::function<std::vector<pid_t>()> find_supervisors_;
  const absl::Duration threshold_;
  const absl::Duration period_;
  std::atomic<std::optional<bool>> gpus_busy_;
  std::mutex mutex_;
  std::optional<LivenessTracker> tracker_;
  std::vector<pid_t> supervisors_;
  absl::Time next_search_ = absl::InfinitePast();
  absl::Time next_walk_ = absl::InfinitePast();
  absl::Duration stored_gap_;
  // A sum of counters, of which only a change has meaning.
  uint64_t activity_stamp_ = 0;
  std::atomic<bool> active_ = false;
  const absl::Time start_time_;
  absl::Time next_activity_ = absl::InfinitePast();
};

}  // namespace drover::agent
