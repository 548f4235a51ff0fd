#include "master/telemetry/log_feed.h"

#include <map>

#include "common/base/status.h"
#include "master/store/history.h"

namespace drover::telemetry {

namespace {

// Reads the job's attempts in rounds. When following, a live attempt gets one page in each round,
// so that a noisy attempt cannot starve its peers.
class LogFeed : public Feed<v1::LogChunk> {
 public:
  LogFeed(store::Database& database, store::LogStore& logs, WatchBroadcaster& broadcaster,
          const v1::StreamLogsRequest& request, const Wake& wake)
      : database_(database),
        logs_(logs),
        request_(request),
        wake_(wake),
        subscription_(broadcaster, {.references = {JobId{request.job_id()}}, .logs = true}, wake) {}

  absl::StatusOr<bool> Poll(std::vector<v1::LogChunk>& out) override {
    if (current_ == open_.end()) {
      const WatchBroadcaster::WatchEvents events = subscription_.Take();
      if (started_ && events.empty() && !has_unread_) return true;
      if (!started_ || !events.jobs.empty())
        RETURN_IF_ERROR(Refresh(!started_ && request_.has_tail_bytes()));
      started_ = true;
      has_unread_ = false;
      current_ = open_.begin();
    }
    while (current_ != open_.end() && out.empty()) {
      OpenLog& log = current_->second;
      ASSIGN_OR_RETURN(out, logs_.Read(AttemptId{current_->first}, log.offset));
      for (v1::LogChunk& chunk : out) {
        chunk.set_rank(log.rank);
        chunk.set_has_peers(has_peers_);
        log.offset = chunk.offset() + std::ssize(chunk.data());
      }
      if (!out.empty() && (log.ended || !request_.follow())) break;
      has_unread_ = has_unread_ || !out.empty();
      current_ = log.ended ? open_.erase(current_) : std::next(current_);
    }
    if (has_unread_) wake_();
    return current_ != open_.end() || (request_.follow() && !finished_);
  }

 private:
  struct OpenLog {
    int rank;
    int64_t offset;
    bool ended = false;
  };

  absl::StatusOr<int64_t> StartOf(int64_t attempt, bool tail) const {
    if (request_.offsets().contains(attempt)) return request_.offsets().at(attempt);
    if (!tail) return 0;
    ASSIGN_OR_RETURN(const int64_t end, logs_.End(AttemptId{attempt}));
    return std::max<int64_t>(end - request_.tail_bytes(), 0);
  }

  // Finds new attempts, and marks those that have ended. An attempt's end is committed after the
  // last of its output, so the log of an ended attempt is complete.
  absl::Status Refresh(bool tail) {
    const JobId id{request_.job_id()};
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store::ReadJobs(database_, {Raw(id)}));
    if (jobs.empty()) return absl::NotFoundError("there is no " + Reference(id).ToString());
    finished_ = IsFinished(jobs[0].phase());
    has_peers_ = jobs[0].tasks_size() > 1;
    const int64_t first = open_.empty() ? newest_attempt_ + 1 : open_.begin()->first;
    ASSIGN_OR_RETURN(const std::vector<v1::Attempt> attempts,
                     store::ReadAttempts(database_, id, first));
    for (const v1::Attempt& attempt : attempts) {
      if (attempt.id() > newest_attempt_ &&
          (!request_.has_rank() || request_.rank() == attempt.rank())) {
        ASSIGN_OR_RETURN(const int64_t offset, StartOf(attempt.id(), tail));
        open_[attempt.id()] = {attempt.rank(), offset};
      }
      newest_attempt_ = std::max(newest_attempt_, attempt.id());
      if (const auto log = open_.find(attempt.id()); log != open_.end())
        log->second.ended = attempt.has_exit();
    }
    return absl::OkStatus();
  }

  store::Database& database_;
  store::LogStore& logs_;
  const v1::StreamLogsRequest request_;
  const Wake wake_;
  WatchBroadcaster::Subscription subscription_;
  std::map<int64_t, OpenLog> open_;
  std::map<int64_t, OpenLog>::iterator current_ = open_.end();
  int64_t newest_attempt_ = 0;
  bool started_ = false;
  bool finished_ = false;
  bool has_peers_ = false;
  // Whether some attempt may have more output than this round has read.
  bool has_unread_ = false;
};

}  // namespace

std::unique_ptr<Feed<v1::LogChunk>> OpenLogFeed(store::Database& database, store::LogStore& logs,
                                                WatchBroadcaster& broadcaster,
                                                const v1::StreamLogsRequest& request,
                                                const Wake& wake) {
  return std::make_unique<LogFeed>(database, logs, broadcaster, request, wake);
}

}  // namespace drover::telemetry
