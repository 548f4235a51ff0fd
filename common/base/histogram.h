#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace drover {

// A histogram of durations from a tenth of a millisecond to a day. Thread-safe.
struct Histogram {
  static constexpr std::array kBoundsSeconds = {1e-4,  3e-4,   1e-3,    3e-3,   0.01, 0.03,
                                                0.1,   0.3,    1.0,     3.0,    10.0, 60.0,
                                                600.0, 3600.0, 21600.0, 86400.0};

  void Observe(absl::Duration duration) {
    const double seconds = absl::ToDoubleSeconds(duration);
    ++counts.at(std::ranges::lower_bound(kBoundsSeconds, seconds) - kBoundsSeconds.begin());
    sum_seconds += seconds;
  }

  // One count for each bound, and a last one for durations above every bound.
  std::array<std::atomic<int64_t>, kBoundsSeconds.size() + 1> counts{};
  std::atomic<double> sum_seconds = 0;
};

}  // namespace drover
