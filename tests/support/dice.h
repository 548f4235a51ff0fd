#pragma once

#include <cstdint>
#include <iterator>

#include "master/searcher/space.h"

namespace drover::test {

// A seeded source of random numbers for tests. Its results do not depend on the standard library's
// version.
class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  int Below(size_t bound) { return static_cast<int>(searcher::Mix(seed_, ++rolls_) % bound); }
  bool OneIn(int odds) { return Below(odds) == 0; }

  template <typename Container>
  auto& Pick(Container& container) {
    return *std::next(std::begin(container), Below(std::size(container)));
  }

 private:
  uint64_t seed_;
  uint64_t rolls_ = 0;
};

}  // namespace drover::test
