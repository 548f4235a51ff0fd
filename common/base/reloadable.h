#pragma once

#include <memory>
#include <mutex>

namespace drover {

// A value that is replaced as a whole. A reader keeps the version that it got. Thread-safe.
template <typename T>
class Reloadable {
 public:
  explicit Reloadable(T value) { Set(std::move(value)); }

  void Set(T value) {
    auto next = std::make_shared<const T>(std::move(value));
    const std::lock_guard lock(mutex_);
    value_.swap(next);
  }

  std::shared_ptr<const T> Get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }
  // A reference obtained through this is valid only to the end of the full expression.
  std::shared_ptr<const T> operator->() const { return Get(); }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const T> value_;
};

}  // namespace drover
