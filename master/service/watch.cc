#include <set>

#include "master/service/service.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

constexpr int kRecordsPerMessage = 500;

// It subscribes first and reads the database second, so that no change is missed. The two overlap,
// and revisions tell which state is the newer.
class WatchFeed : public Feed<v1::WatchResponse> {
 public:
  WatchFeed(const Parts& parts, const auth::Caller& caller, const Hub::Interest& interest,
            const Wake& wake, Allowance::Hold hold)
      : hold_(std::move(hold)),
        database_(parts.database),
        rights_(caller.rights),
        everything_(interest.references.empty()),
        trials_(interest.trials),
        subscription_(parts.hub, interest, wake),
        unread_(interest.references.begin(), interest.references.end()),
        unfinished_(unread_) {}

  absl::StatusOr<bool> Poll(std::vector<v1::WatchResponse>& out) override {
    // An empty first message tells the reader that from now on it misses nothing.
    if (everything_ && !std::exchange(begun_, true)) messages_.emplace_back();
    while (messages_.empty() && !unread_.empty())
      RETURN_IF_ERROR(unread_.begin()->is_job() ? ReadJobs() : ReadExperiment());
    if (messages_.empty()) {
      reading_stored_ = false;
      const Hub::News news = subscription_.Take();
      if (news.overflowed)
        return absl::ResourceExhaustedError("the watch fell too far behind; start it again");
      for (const auto& [id, job] : news.jobs) Add(*job);
      for (const auto& [id, experiment] : news.experiments) Add(*experiment);
    }
    out.swap(messages_);
    return everything_ || !unfinished_.empty();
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

  // It is read before its trials and sent after them: if it has finished, so have they.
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
    if (IsNews(JobId{job.id()}, job)) *Room().add_jobs() = job;
  }
  void Add(const v1::Experiment& experiment) {
    if (IsNews(ExperimentId{experiment.id()}, experiment)) *Room().add_experiments() = experiment;
  }

  template <typename Record>
  bool IsNews(Reference reference, const Record& record) {
    if (everything_) return rights_->May(config::kView, record.workspace());
    const auto stored = stored_revisions_.find(reference);
    if (stored != stored_revisions_.end() && record.revision() <= stored->second) return false;
    if (reading_stored_) stored_revisions_[reference] = record.revision();
    if (IsFinished(record.phase())) unfinished_.erase(reference);
    return true;
  }

  v1::WatchResponse& Room() {
    if (messages_.empty() ||
        messages_.back().jobs_size() + messages_.back().experiments_size() == kRecordsPerMessage)
      messages_.emplace_back();
    return messages_.back();
  }

  const Allowance::Hold hold_;
  store::Database& database_;
  const std::shared_ptr<const auth::Rights> rights_;
  const bool everything_;
  const bool trials_;
  Hub::Subscription subscription_;
  std::set<Reference> unread_;
  std::set<Reference> unfinished_;
  bool begun_ = false;
  bool reading_stored_ = true;
  v1::Experiment experiment_;
  int64_t last_trial_ = 0;
  std::map<Reference, int64_t> stored_revisions_;
  std::vector<v1::WatchResponse> messages_;
};

}  // namespace

FeedOr<v1::WatchResponse> Service::Watch(const Caller& caller, const v1::WatchRequest& request,
                                         const Wake& wake) {
  Hub::Interest interest = {.trials = request.include_trials()};
  for (const std::string& text : request.references()) {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
    interest.references.push_back(reference);
  }
  Allowance::Hold hold;
  if (interest.references.empty()) {
    ASSIGN_OR_RETURN(hold, allowances_.wide_watches.Take(caller.Account()));
  }
  return std::make_unique<WatchFeed>(parts_, caller, interest, wake, std::move(hold));
}

}  // namespace drover::service
