#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

namespace drover {

// A rate limit. The bucket starts full, and refills evenly over a day. It uses only the standard
// library, because the supervisor includes it.
class TokenBucket {
 public:
  explicit TokenBucket(int64_t daily) : daily_(static_cast<double>(daily)), available_(daily_) {}

  // Refills the bucket, and returns whether it holds at least `amount`.
  bool Covers(int64_t amount) {
    const auto now = std::chrono::steady_clock::now();
    const std::chrono::duration<double, std::chrono::days::period> elapsed =
        now - std::exchange(last_refill_, now);
    available_ = std::min(available_ + elapsed.count() * daily_, daily_);
    return available_ >= static_cast<double>(amount);
  }
  void Spend(int64_t amount) { available_ -= static_cast<double>(amount); }

 private:
  double daily_;
  double available_;
  std::chrono::steady_clock::time_point last_refill_ = std::chrono::steady_clock::now();
};

}  // namespace drover
