#include "master/telemetry/watch_broadcaster.h"

#include "common/base/limits.h"

namespace drover::telemetry {

WatchBroadcaster::WatchBroadcaster(engine::Engine& engine) : last_commit_(engine.last_commit()) {
  engine.Subscribe([this, &engine](const core::Effects& effects) {
    Publish(effects.changes, engine.last_commit());
  });
}

WatchBroadcaster::Subscription::Subscription(WatchBroadcaster& broadcaster, Filter filter,
                                             Wake wake)
    : broadcaster_(broadcaster), filter_(std::move(filter)), wake_(std::move(wake)) {
  const std::lock_guard lock(broadcaster_.mutex_);
  first_commit_ = broadcaster_.last_commit_;
  if (filter_.references.empty()) broadcaster_.to_everything_.insert(this);
  for (const Reference reference : filter_.references)
    broadcaster_.by_reference_.emplace(reference, this);
}

WatchBroadcaster::Subscription::~Subscription() {
  const std::lock_guard lock(broadcaster_.mutex_);
  broadcaster_.to_everything_.erase(this);
  for (const Reference reference : filter_.references)
    broadcaster_.by_reference_.erase({reference, this});
}

WatchBroadcaster::WatchEvents WatchBroadcaster::Subscription::Take() {
  const std::lock_guard lock(broadcaster_.mutex_);
  events_.last_commit = broadcaster_.last_commit_;
  return std::exchange(events_, {});
}

template <typename Visit>
void WatchBroadcaster::ForEachSubscriber(Reference reference, Visit visit) {
  for (auto entry = by_reference_.lower_bound({reference, nullptr});
       entry != by_reference_.end() && entry->first == reference; ++entry) {
    visit(*entry->second);
  }
}

void WatchBroadcaster::Publish(const core::Records& changes, int64_t commit) {
  const std::lock_guard lock(mutex_);
  last_commit_ = commit;
  // Returns a function that delivers `record` to a subscriber. All subscribers share one copy.
  const auto make_deliver = []<typename Record>(const Record& record, auto WatchEvents::*records) {
    return
        [&record, records, shared = std::shared_ptr<const Record>()](Subscription& reader) mutable {
          if (reader.events_.empty()) reader.wake_();
          if (!shared) shared = std::make_shared<const Record>(record);
          if ((reader.events_.*records).size() < limits::kUnreadChanges) {
            (reader.events_.*records)[record.id()] = shared;
          } else {
            reader.events_.overflowed = true;
          }
        };
  };
  for (const auto& [id, job] : changes.jobs) {
    auto deliver = make_deliver(job, &WatchEvents::jobs);
    for (Subscription* reader : to_everything_) deliver(*reader);
    ForEachSubscriber(id, std::ref(deliver));
    ForEachSubscriber(ExperimentId{job.trial().experiment_id()}, [&](Subscription& reader) {
      if (reader.filter_.trials) deliver(reader);
    });
  }
  for (const auto& [id, experiment] : changes.experiments) {
    auto deliver = make_deliver(experiment, &WatchEvents::experiments);
    for (Subscription* reader : to_everything_) deliver(*reader);
    ForEachSubscriber(id, std::ref(deliver));
  }
}

void WatchBroadcaster::PublishLogs(const std::vector<JobId>& jobs) {
  const std::lock_guard lock(mutex_);
  for (const JobId job : jobs) {
    ForEachSubscriber(job, [](Subscription& reader) {
      if (!reader.filter_.logs) return;
      if (reader.events_.empty()) reader.wake_();
      reader.events_.logs = true;
    });
  }
}

}  // namespace drover::telemetry
