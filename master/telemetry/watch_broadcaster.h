#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "common/model/reference.h"
#include "master/core/types.h"
#include "master/engine/engine.h"
#include "master/telemetry/feed.h"

namespace drover::telemetry {

// Tells subscribers what has been committed. A subscription holds only the newest state of each job
// and experiment, so a slow reader costs bounded memory and delays nobody. Thread-safe.
class WatchBroadcaster {
 public:
  struct Filter {
    // If empty, every job and experiment matches.
    std::vector<Reference> references;
    bool trials = false;
    bool logs = false;
  };

  struct WatchEvents {
    std::map<int64_t, std::shared_ptr<const v1::Job>> jobs;
    std::map<int64_t, std::shared_ptr<const v1::Experiment>> experiments;
    bool logs = false;
    // The reader fell so far behind that changes were dropped.
    bool overflowed = false;
    // The reader has now been given every change up to this commit.
    int64_t last_commit = 0;

    bool empty() const { return jobs.empty() && experiments.empty() && !logs && !overflowed; }
  };

  class Subscription {
   public:
    Subscription(WatchBroadcaster& broadcaster, Filter filter, Wake wake);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

    // Returns and clears the events since the last call.
    WatchEvents Take();
    // The subscription gets the changes of every commit after this one.
    int64_t first_commit() const { return first_commit_; }

   private:
    friend class WatchBroadcaster;

    WatchBroadcaster& broadcaster_;
    const Filter filter_;
    WatchEvents events_;
    const Wake wake_;
    int64_t first_commit_ = 0;
  };

  explicit WatchBroadcaster(engine::Engine& engine);

  void Publish(const core::Records& changes, int64_t commit);
  void PublishLogs(const std::vector<JobId>& jobs);

 private:
  template <typename Visit>
  void ForEachSubscriber(Reference reference, Visit visit);

  std::mutex mutex_;
  int64_t last_commit_;
  std::set<std::pair<Reference, Subscription*>> by_reference_;
  std::set<Subscription*> to_everything_;
};

}  // namespace drover::telemetry
