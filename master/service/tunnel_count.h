#pragma once

#include <map>
#include <mutex>
#include <string>

#include "common/limits.h"
#include "common/status.h"

namespace drover::service {

// Keeps open tunnels within their limits, since each has threads. Thread-safe.
class TunnelCount {
 public:
  absl::Status Add(const std::string& user) {
    const std::lock_guard lock(mutex_);
    if (total_ >= limits::kTunnels || by_user_[user] >= limits::kTunnelsPerUser)
      return absl::ResourceExhaustedError(absl::StrCat("the limit for open tunnels is ",
                                                       limits::kTunnelsPerUser, " for a user, and ",
                                                       limits::kTunnels, " in all"));
    ++total_;
    ++by_user_[user];
    return absl::OkStatus();
  }

  void Remove(const std::string& user) {
    const std::lock_guard lock(mutex_);
    --total_;
    --by_user_[user];
  }

 private:
  std::mutex mutex_;
  int total_ = 0;
  std::map<std::string, int> by_user_;
};

}  // namespace drover::service
