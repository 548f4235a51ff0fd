#include <set>

#include "master/service/service.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

constexpr int kRecordsPerMessage = 500;

// One Watch call. It subscribes first and reads the database second, so that no change is missed.
// The two overlap, and revisions tell which state is the newer.
class Watcher {
 public:
  Watcher(const std::vector<Reference>& references, const Stream<v1::WatchResponse>& stream)
      : stream_(stream), unfinished_(references.begin(), references.end()) {}

  absl::Status SendStored(store::Database& database, bool trials) {
    std::vector<int64_t> jobs;
    for (const Reference reference : std::set(unfinished_)) {
      if (reference.is_job()) {
        jobs.push_back(reference.id);
        if (jobs.size() == kRecordsPerMessage)
          RETURN_IF_ERROR(AddJobs(database, std::exchange(jobs, {})));
      } else {
        RETURN_IF_ERROR(AddExperiment(database, ExperimentId{reference.id}, trials));
      }
    }
    if (!jobs.empty()) RETURN_IF_ERROR(AddJobs(database, jobs));
    reading_stored_ = false;
    return Flush();
  }

  absl::Status SendNews(const Hub::News& news) {
    if (news.overflowed) {
      return absl::ResourceExhaustedError("the watch fell too far behind; start it again");
    }
    for (const auto& [id, job] : news.jobs) RETURN_IF_ERROR(Add(*job));
    for (const auto& [id, experiment] : news.experiments) RETURN_IF_ERROR(Add(*experiment));
    return Flush();
  }

  bool all_finished() const { return unfinished_.empty(); }

 private:
  absl::Status AddJobs(store::Database& database, const std::vector<int64_t>& ids) {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store::ReadJobs(database, ids));
    for (size_t i = 0; i < ids.size(); ++i) {
      if (i == jobs.size() || jobs[i].id() != ids[i]) {
        return absl::NotFoundError("there is no " + Reference(JobId{ids[i]}).ToString());
      }
      RETURN_IF_ERROR(Add(jobs[i]));
    }
    return absl::OkStatus();
  }

  absl::Status AddExperiment(store::Database& database, ExperimentId id, bool trials) {
    // Read before its trials and sent after them: if it has finished, so have they.
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, store::ReadExperiment(database, id));
    for (store::Slice slice = {.limit = kRecordsPerMessage}; trials;) {
      ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                       store::ListJobs(database, {}, std::nullopt, Raw(id), slice));
      if (jobs.empty()) break;
      for (const v1::Job& job : jobs) RETURN_IF_ERROR(Add(job));
      slice.after = jobs.back().id();
    }
    return Add(found.experiment());
  }

  absl::Status Add(const v1::Job& job) {
    return Add(JobId{job.id()}, job, *pending_.mutable_jobs());
  }
  absl::Status Add(const v1::Experiment& experiment) {
    return Add(ExperimentId{experiment.id()}, experiment, *pending_.mutable_experiments());
  }

  template <typename Record>
  absl::Status Add(Reference reference, const Record& record,
                   google::protobuf::RepeatedPtrField<Record>& into) {
    const auto stored = stored_revisions_.find(reference);
    if (stored != stored_revisions_.end() && record.revision() <= stored->second)
      return absl::OkStatus();
    if (reading_stored_) stored_revisions_[reference] = record.revision();
    if (IsFinished(record.phase())) unfinished_.erase(reference);
    *into.Add() = record;
    return into.size() < kRecordsPerMessage ? absl::OkStatus() : Flush();
  }

  absl::Status Flush() {
    if (pending_.jobs().empty() && pending_.experiments().empty()) return absl::OkStatus();
    return stream_.Send(std::exchange(pending_, {}));
  }

  const Stream<v1::WatchResponse>& stream_;
  std::set<Reference> unfinished_;
  bool reading_stored_ = true;
  std::map<Reference, int64_t> stored_revisions_;
  v1::WatchResponse pending_;
};

}  // namespace

absl::Status Service::Watch(const Caller& caller, const v1::WatchRequest& request,
                            const Stream<v1::WatchResponse>& stream) {
  std::vector<Reference> references;
  for (const std::string& text : request.references()) {
    ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
    references.push_back(reference);
  }
  Hub::Subscription subscription(parts_.hub, {references, request.include_trials()});
  Watcher watcher(references, stream);
  // An empty first message tells the reader that from now on it misses nothing.
  RETURN_IF_ERROR(references.empty()
                      ? stream.Send({})
                      : watcher.SendStored(parts_.database, request.include_trials()));
  while (references.empty() || !watcher.all_finished()) {
    if (stream.cancelled()) return absl::CancelledError();
    Hub::News news = subscription.Wait(absl::Seconds(1));
    const auto hidden = [&](const auto& each) {
      return references.empty() && !caller.rights->May(config::kView, each.second->workspace());
    };
    std::erase_if(news.jobs, hidden);
    std::erase_if(news.experiments, hidden);
    RETURN_IF_ERROR(watcher.SendNews(news));
  }
  return absl::OkStatus();
}

}  // namespace drover::service
