#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <limits>
#include <mutex>
#include <optional>

namespace drover {

// A queue between threads. All methods are thread-safe.
template <typename T>
class BlockingQueue {
 public:
  // Queues the item and returns true, unless the queue is closed or already holds `capacity` items.
  bool Put(T item, size_t capacity = std::numeric_limits<size_t>::max()) {
    {
      const std::lock_guard lock(mutex_);
      if (closed_ || items_.size() >= capacity) return false;
      items_.push_back(std::move(item));
    }
    not_empty_.notify_one();
    return true;
  }

  // Like Put, but waits while the queue is full.
  bool PutBlocking(T item, size_t capacity) {
    {
      std::unique_lock lock(mutex_);
      not_full_.wait(lock, [&] { return closed_ || items_.size() < capacity; });
    }
    return Put(std::move(item));
  }

  // Waits for items and removes up to `max_items` of them. Returns an empty list after `timeout`,
  // and nullopt once the queue is closed and empty.
  std::optional<std::deque<T>> Take(absl::Duration timeout = absl::InfiniteDuration(),
                                    size_t max_items = std::numeric_limits<size_t>::max()) {
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return closed_ || !items_.empty(); };
    if (timeout == absl::InfiniteDuration()) {
      not_empty_.wait(lock, ready);
    } else {
      not_empty_.wait_for(lock, absl::ToChronoMicroseconds(timeout), ready);
    }
    if (closed_ && items_.empty()) return std::nullopt;
    std::deque<T> taken;
    if (items_.size() <= max_items) taken.swap(items_);
    for (; !items_.empty() && taken.size() < max_items; items_.pop_front()) {
      taken.push_back(std::move(items_.front()));
    }
    not_full_.notify_all();
    return taken;
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    not_empty_.notify_all();
    not_full_.notify_all();
  }

  bool closed() const {
    const std::lock_guard lock(mutex_);
    return closed_;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable not_empty_;
  std::condition_variable not_full_;
  std::deque<T> items_;
  bool closed_ = false;
};

}  // namespace drover
