#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <mutex>
#include <thread>

#include "common/base/ids.h"
#include "common/os/file.h"

namespace drover::agent {

// Calls back when an attempt's files have been written to. Thread-safe.
class FileWatcher {
 public:
  // `changed` runs on the watcher's own thread, at most every few milliseconds for one attempt.
  explicit FileWatcher(std::function<void(AttemptId)> changed);
  ~FileWatcher();

  // Watches `file` for `attempt`, until the file has been deleted and closed.
  absl::Status Watch(const Fd& file, AttemptId attempt);

 private:
  void Run();

  std::function<void(AttemptId)> changed_;
  Fd inotify_;
  Fd stop_;
  std::mutex mutex_;
  absl::flat_hash_map<int, AttemptId> watches_;
  std::jthread thread_;
};

}  // namespace drover::agent
