#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace drover::kubernetes_api {

// Lets one change to an object finish before the next one reads it, so that none undoes another. No
// thread waits for its turn. Thread-safe.
class WriteQueue : public std::enable_shared_from_this<WriteQueue> {
 public:
  // The turn lasts until its last copy is destroyed.
  using Turn = std::shared_ptr<void>;

  // Calls `start`, which must not block, once the earlier turns for this key have ended.
  void Enter(const std::string& key, std::function<void(Turn)> start) {
    std::unique_lock lock(mutex_);
    const auto [waiting, is_free] = waiting_.try_emplace(key);
    if (!is_free) return waiting->second.push_back(std::move(start));
    lock.unlock();
    start(TurnFor(key));
  }

 private:
  Turn TurnFor(const std::string& key) {
    return {nullptr, [queue = shared_from_this(), key](void* /*nothing*/) { queue->Leave(key); }};
  }

  void Leave(const std::string& key) {
    std::unique_lock lock(mutex_);
    auto& waiting = waiting_.at(key);
    if (waiting.empty()) return void(waiting_.erase(key));
    const std::function<void(Turn)> next = std::move(waiting.front());
    waiting.pop_front();
    lock.unlock();
    next(TurnFor(key));
  }

  std::mutex mutex_;
  // Has an entry for each key whose turn someone holds.
  std::map<std::string, std::deque<std::function<void(Turn)>>> waiting_;
};

}  // namespace drover::kubernetes_api
