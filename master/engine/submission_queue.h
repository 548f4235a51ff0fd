#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_set.h>

#include <mutex>

#include "master/engine/engine.h"
#include "master/store/contexts.h"
#include "master/store/database.h"

namespace drover::engine {

// Passes submissions to the core, at most once for each idempotency key. No thread waits for any
// one of them, and everything that a group of submissions refers to is looked up in three queries
// at most. Thread-safe.
class SubmissionQueue {
 public:
  // Called once, on any thread. It must not block.
  using Reply = std::function<void(absl::StatusOr<v1::SubmitResponse>)>;

  SubmissionQueue(store::Database& database, Engine& engine, store::ContextPins& pins);
  ~SubmissionQueue();

  // If the idempotency key was used before, replies with the earlier response. Otherwise replies
  // with `admitted` if that is an error, or else with the core's response once it is committed. It
  // times out as Engine::Call does.
  void Submit(core::Submission submission, absl::Status admitted, Reply reply);

 private:
  // A submission in progress. It holds its idempotency key until its outcome is final, even if its
  // waiter has timed out. So a retry finds either the key in `keys_` or the receipt in the
  // database.
  struct PendingSubmission;
  struct Waiter {
    std::chrono::steady_clock::time_point deadline;
    Reply reply;
  };

  void Process(const std::deque<std::shared_ptr<PendingSubmission>>& batch);
  absl::Status SubmitToCore(const std::shared_ptr<PendingSubmission>& pending);
  void Finish(PendingSubmission& pending);
  void ExpireWaiters(const std::stop_token& stop);

  store::Database& database_;
  Engine& engine_;
  store::ContextPins& pins_;
  std::mutex mutex_;
  int64_t last_number_ = 0;
  int pending_count_ = 0;
  absl::flat_hash_set<core::NamePair> keys_;
  absl::btree_map<int64_t, Waiter> waiters_;
  BlockingQueue<std::shared_ptr<PendingSubmission>> arrivals_;
  std::jthread thread_;
  std::jthread expiry_thread_;
};

}  // namespace drover::engine
