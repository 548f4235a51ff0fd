#include "master/telemetry/change_notifier.h"

#include <atomic>

#include "common/base/time.h"

namespace drover::telemetry {

class ChangeNotifier::Watcher : public Feed<v1::Done> {
 public:
  Watcher(ChangeNotifier& notifier, std::optional<Reference> subject, Wake wake)
      : notifier_(notifier), subject_(subject), wake_(std::move(wake)) {
    const std::lock_guard lock(notifier_.mutex_);
    notifier_.watchers_.insert(this);
  }
  ~Watcher() override {
    const std::lock_guard lock(notifier_.mutex_);
    notifier_.watchers_.erase(this);
  }

  absl::StatusOr<bool> Poll(std::vector<v1::Done>& out) override {
    if (due_.exchange(false)) out.emplace_back();
    return true;
  }

  const std::optional<Reference>& subject() const { return subject_; }
  void Signal() {
    due_ = true;
    wake_();
  }

 private:
  ChangeNotifier& notifier_;
  const std::optional<Reference> subject_;
  const Wake wake_;
  std::atomic<bool> due_ = true;
};

ChangeNotifier::ChangeNotifier(engine::Engine& engine)
    : thread_([this](const std::stop_token& stop) {
        while (SleepUnlessStopped(stop, absl::Milliseconds(500))) Flush();
      }) {
  engine.Subscribe([this](core::Effects& effects) {
    const core::Records& changes = effects.changes;
    const std::lock_guard lock(mutex_);
    if (watchers_.empty() || changes.empty()) return;
    any_changed_ = true;
    for (const auto& [id, job] : changes.jobs) {
      changed_.insert(id);
      if (job.has_trial()) changed_.insert(ExperimentId{job.trial().experiment_id()});
    }
    for (const auto& entry : changes.attempts) changed_.insert(JobId{entry.second.job_id()});
    for (const auto& entry : changes.experiments) changed_.insert(entry.first);
  });
}

void ChangeNotifier::NotifyOnly(Reference subject) {
  const std::lock_guard lock(mutex_);
  if (!watchers_.empty()) changed_.insert(subject);
}

void ChangeNotifier::Notify(const std::vector<Reference>& changed) {
  const std::lock_guard lock(mutex_);
  if (watchers_.empty()) return;
  any_changed_ = true;
  changed_.insert(changed.begin(), changed.end());
}

void ChangeNotifier::NotifyAll() {
  const std::lock_guard lock(mutex_);
  all_changed_ = true;
}

std::unique_ptr<Feed<v1::Done>> ChangeNotifier::Open(std::optional<Reference> subject, Wake wake) {
  return std::make_unique<Watcher>(*this, subject, std::move(wake));
}

void ChangeNotifier::Flush() {
  const std::lock_guard lock(mutex_);
  for (Watcher* watcher : watchers_) {
    if (all_changed_ ||
        (watcher->subject() ? changed_.contains(*watcher->subject()) : any_changed_))
      watcher->Signal();
  }
  changed_.clear();
  any_changed_ = all_changed_ = false;
}

}  // namespace drover::telemetry
