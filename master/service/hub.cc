#include "master/service/hub.h"

#include "common/limits.h"

namespace drover::service {

Hub::Subscription::Subscription(Hub& hub, Interest interest, Wake wake)
    : hub_(hub), interest_(std::move(interest)), wake_(std::move(wake)) {
  const std::lock_guard lock(hub_.mutex_);
  if (interest_.references.empty()) hub_.to_everything_.insert(this);
  for (const Reference reference : interest_.references)
    hub_.by_reference_.emplace(reference, this);
}

Hub::Subscription::~Subscription() {
  const std::lock_guard lock(hub_.mutex_);
  hub_.to_everything_.erase(this);
  for (const Reference reference : interest_.references)
    hub_.by_reference_.erase({reference, this});
}

Hub::News Hub::Subscription::Take() {
  const std::lock_guard lock(hub_.mutex_);
  return std::exchange(news_, {});
}

template <typename Visit>
void Hub::ForEachSubscriber(Reference reference, Visit visit) {
  for (auto entry = by_reference_.lower_bound({reference, nullptr});
       entry != by_reference_.end() && entry->first == reference; ++entry) {
    visit(*entry->second);
  }
}

void Hub::Publish(const core::Records& changes) {
  const std::lock_guard lock(mutex_);
  // Returns a function that gives one record, shared, to a subscriber.
  const auto sharer = []<typename Record>(const Record& record, auto News::*held) {
    return [&record, held, shared = std::shared_ptr<const Record>()](Subscription& reader) mutable {
      if (reader.news_.empty()) reader.wake_();
      if (!shared) shared = std::make_shared<const Record>(record);
      if ((reader.news_.*held).size() < limits::kUnreadChanges) {
        (reader.news_.*held)[record.id()] = shared;
      } else {
        reader.news_.overflowed = true;
      }
    };
  };
  for (const auto& [id, job] : changes.jobs) {
    auto give = sharer(job, &News::jobs);
    for (Subscription* reader : to_everything_) give(*reader);
    ForEachSubscriber(id, std::ref(give));
    ForEachSubscriber(ExperimentId{job.trial().experiment_id()}, [&](Subscription& reader) {
      if (reader.interest_.trials) give(reader);
    });
  }
  for (const auto& [id, experiment] : changes.experiments) {
    auto give = sharer(experiment, &News::experiments);
    for (Subscription* reader : to_everything_) give(*reader);
    ForEachSubscriber(id, std::ref(give));
  }
}

void Hub::PublishLogs(const std::vector<JobId>& jobs) {
  const std::lock_guard lock(mutex_);
  for (const JobId job : jobs) {
    ForEachSubscriber(job, [](Subscription& reader) {
      if (!reader.interest_.logs) return;
      if (reader.news_.empty()) reader.wake_();
      reader.news_.logs = true;
    });
  }
}

}  // namespace drover::service
