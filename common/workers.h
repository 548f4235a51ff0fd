#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "common/mailbox.h"

namespace drover {

// Threads for work that may block. Destruction waits for what was queued. Thread-safe.
class Workers {
 public:
  explicit Workers(int count) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([this] {
        while (const auto taken = work_.Take(absl::InfiniteDuration(), 1)) taken->front()();
      });
    }
  }
  ~Workers() { work_.Close(); }

  void Run(std::function<void()> work) { work_.Put(std::move(work)); }

 private:
  Mailbox<std::function<void()>> work_;
  std::vector<std::jthread> threads_;
};

}  // namespace drover
