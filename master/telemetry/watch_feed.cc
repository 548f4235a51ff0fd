#include "master/telemetry/watch_feed.h"

#include <set>

#include "absl/strings/numbers.h"
#include "common/base/status.h"
#include "master/store/changes.h"
#include "master/store/history.h"

namespace drover::telemetry {

namespace {

constexpr int kRecordsPerMessage = 500;

absl::Status FellBehindError() {
  return absl::ResourceExhaustedError("the watch fell too far behind; start it again");
}

v1::WatchResponse& MessageWithRoom(std::vector<v1::WatchResponse>& messages) {
  if (messages.empty() ||
      messages.back().jobs_size() + messages.back().experiments_size() == kRecordsPerMessage)
    messages.emplace_back();
  return messages.back();
}

// A resume token is the number of a commit. Changes between that commit and the start of the
// subscription come from the database, and later ones from the subscription, so the two never
// overlap.
class ClusterWatchFeed : public Feed<v1::WatchResponse> {
 public:
  ClusterWatchFeed(WatchBroadcaster& broadcaster, const auth::Caller& caller, const Wake& wake,
                   std::shared_ptr<const void> permit)
      : permit_(std::move(permit)), rights_(caller.rights), subscription_(broadcaster, {}, wake) {}

  absl::Status Resume(store::Database& database, const std::string& token) {
    int64_t commit = 0;
    if (!absl::SimpleAtoi(token, &commit) || commit < 0 || commit > subscription_.first_commit())
      return Invalid(
          "resume_token: this cluster has not given it; watch without one, and list again");
    if (commit < subscription_.first_commit())
      missed_.emplace(database, commit, subscription_.first_commit());
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Poll(std::vector<v1::WatchResponse>& out) override {
    while (out.empty() && missed_ && !missed_->done()) {
      ASSIGN_OR_RETURN(const v1::WatchResponse page, missed_->Next(kRecordsPerMessage));
      for (const v1::Job& job : page.jobs()) Add(job, out);
      for (const v1::Experiment& experiment : page.experiments()) Add(experiment, out);
    }
    if (!out.empty()) return true;
    // A message without changes tells the reader that it has caught up.
    if (!std::exchange(caught_up_, true)) {
      out.emplace_back().set_resume_token(absl::StrCat(subscription_.first_commit()));
      return true;
    }
    const WatchBroadcaster::WatchEvents events = subscription_.Take();
    if (events.overflowed) return FellBehindError();
    for (const auto& [id, job] : events.jobs) Add(*job, out);
    for (const auto& [id, experiment] : events.experiments) Add(*experiment, out);
    if (!out.empty()) out.back().set_resume_token(absl::StrCat(events.last_commit));
    return true;
  }

 private:
  void Add(const v1::Job& job, std::vector<v1::WatchResponse>& out) const {
    if (rights_->May(config::kView, job.workspace())) *MessageWithRoom(out).add_jobs() = job;
  }

  void Add(const v1::Experiment& experiment, std::vector<v1::WatchResponse>& out) const {
    if (rights_->May(config::kView, experiment.workspace()))
      *MessageWithRoom(out).add_experiments() = experiment;
  }

  const std::shared_ptr<const void> permit_;
  const std::shared_ptr<const auth::Rights> rights_;
  WatchBroadcaster::Subscription subscription_;
  std::optional<store::ChangeReader> missed_;
  bool caught_up_ = false;
};

// Subscribes first and reads the database second, so that no change is missed. The two sources
// overlap, and revisions tell which state is newer.
class WatchFeed : public Feed<v1::WatchResponse> {
 public:
  WatchFeed(store::Database& database, WatchBroadcaster& broadcaster,
            const WatchBroadcaster::Filter& filter, const Wake& wake)
      : database_(database),
        trials_(filter.trials),
        subscription_(broadcaster, filter, wake),
        unread_(filter.references.begin(), filter.references.end()),
        unfinished_(unread_) {}

  absl::StatusOr<bool> Poll(std::vector<v1::WatchResponse>& out) override {
    while (messages_.empty() && !unread_.empty())
      RETURN_IF_ERROR(unread_.begin()->is_job() ? ReadJobs() : ReadExperiment());
    if (messages_.empty()) {
      reading_stored_ = false;
      const WatchBroadcaster::WatchEvents events = subscription_.Take();
      if (events.overflowed) return FellBehindError();
      for (const auto& [id, job] : events.jobs) Add(*job);
      for (const auto& [id, experiment] : events.experiments) Add(*experiment);
    }
    out.swap(messages_);
    return !unfinished_.empty();
  }

 private:
  absl::Status ReadJobs() {
    std::vector<int64_t> ids;
    while (!unread_.empty() && unread_.begin()->is_job() && ids.size() < kRecordsPerMessage)
      ids.push_back(unread_.extract(unread_.begin()).value().id);
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store::ReadJobs(database_, ids));
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i == jobs.size() || jobs[i].id() != ids[i])
        return absl::NotFoundError("there is no " + Reference(JobId{ids[i]}).ToString());
      Add(jobs[i]);
    }
    return absl::OkStatus();
  }

  // An experiment is read before its trials and sent after them. So if the reader sees it finished,
  // the trials that it has been sent have finished too.
  absl::Status ReadExperiment() {
    const ExperimentId id{unread_.begin()->id};
    if (last_trial_ == 0) {
      ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, store::ReadExperiment(database_, id));
      experiment_ = found.experiment();
    }
    std::vector<v1::Job> jobs;
    if (trials_) {
      ASSIGN_OR_RETURN(jobs, store::ListTrials(database_, id, {last_trial_, kRecordsPerMessage}));
    }
    for (const v1::Job& job : jobs) Add(job);
    last_trial_ = jobs.empty() ? 0 : jobs.back().id();
    if (!jobs.empty()) return absl::OkStatus();
    Add(experiment_);
    unread_.erase(unread_.begin());
    return absl::OkStatus();
  }

  void Add(const v1::Job& job) {
    if (IsNewer(JobId{job.id()}, job)) *MessageWithRoom(messages_).add_jobs() = job;
  }
  void Add(const v1::Experiment& experiment) {
    if (IsNewer(ExperimentId{experiment.id()}, experiment))
      *MessageWithRoom(messages_).add_experiments() = experiment;
  }

  template <typename Record>
  bool IsNewer(Reference reference, const Record& record) {
    const auto stored = stored_revisions_.find(reference);
    if (stored != stored_revisions_.end() && record.revision() <= stored->second) return false;
    if (reading_stored_) stored_revisions_[reference] = record.revision();
    if (IsFinished(record.phase())) unfinished_.erase(reference);
    return true;
  }

  store::Database& database_;
  const bool trials_;
  WatchBroadcaster::Subscription subscription_;
  std::set<Reference> unread_;
  std::set<Reference> unfinished_;

  bool reading_stored_ = true;
  v1::Experiment experiment_;
  int64_t last_trial_ = 0;
  std::map<Reference, int64_t> stored_revisions_;
  std::vector<v1::WatchResponse> messages_;
};

}  // namespace

std::unique_ptr<Feed<v1::WatchResponse>> OpenWatchFeed(store::Database& database,
                                                       WatchBroadcaster& broadcaster,
                                                       const WatchBroadcaster::Filter& filter,
                                                       const Wake& wake) {
  return std::make_unique<WatchFeed>(database, broadcaster, filter, wake);
}

FeedOr<v1::WatchResponse> OpenClusterWatchFeed(store::Database& database,
                                               WatchBroadcaster& broadcaster,
                                               const auth::Caller& caller,
                                               const std::string& resume_token, const Wake& wake,
                                               std::shared_ptr<const void> permit) {
  auto feed = std::make_unique<ClusterWatchFeed>(broadcaster, caller, wake, std::move(permit));
  if (!resume_token.empty()) RETURN_IF_ERROR(feed->Resume(database, resume_token));
  return feed;
}

}  // namespace drover::telemetry
