#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "common/base/thread_pool.h"

namespace drover {

// A thread pool for blocking work that limits how many threads one account uses at a time. The rest
// of an account's work waits in that account's queue. Destruction waits for all work. Thread-safe.
class FairThreadPool {
 public:
  FairThreadPool(int threads, int threads_per_account)
      : threads_per_account_(threads_per_account), pool_(threads) {}
  ~FairThreadPool() {
    std::unique_lock lock(mutex_);
    idle_.wait(lock, [this] { return accounts_.empty(); });
  }

  void Run(const std::string& account, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    const auto entry = accounts_.try_emplace(account).first;
    entry->second.waiting.push_back(std::move(work));
    if (entry->second.running < threads_per_account_) StartNext(entry);
  }

 private:
  struct Account {
    int running = 0;
    std::deque<std::function<void()>> waiting;
  };
  using Accounts = std::map<std::string, Account>;

  // Starts the account's oldest waiting work. Requires `mutex_`.
  void StartNext(Accounts::iterator entry) {
    Account& account = entry->second;
    ++account.running;
    pool_.Run([this, entry, work = std::move(account.waiting.front())] {
      work();
      const std::lock_guard lock(mutex_);
      --entry->second.running;
      if (!entry->second.waiting.empty()) return StartNext(entry);
      if (entry->second.running == 0) accounts_.erase(entry);
      idle_.notify_all();
    });
    account.waiting.pop_front();
  }

  const int threads_per_account_;
  std::mutex mutex_;
  std::condition_variable idle_;
  Accounts accounts_;
  ThreadPool pool_;
};

}  // namespace drover
