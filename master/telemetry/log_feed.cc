#include "master/telemetry/log_feed.h"

#include <deque>
#include <map>

#include "common/base/limits.h"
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
        chunk.set_job_id(request_.job_id());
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

// Reads the logs of several jobs as they are now. Short ones are read many at a time.
class FeedOfManyLogs : public Feed<v1::LogChunk> {
 public:
  FeedOfManyLogs(store::Database& database, store::LogStore& logs, v1::StreamLogsRequest request)
      : database_(database), logs_(logs), request_(std::move(request)) {}

  absl::StatusOr<bool> Poll(std::vector<v1::LogChunk>& out) override {
    if (!std::exchange(started_, true)) RETURN_IF_ERROR(FindLogs());
    while (!unread_.empty() && out.empty()) {
      std::vector<int64_t> short_logs;
      for (int64_t bytes = 0; !unread_.empty(); unread_.pop_front()) {
        const Log& log = found_.at(unread_.front());
        bytes += log.bytes.value_or(0);
        if (!log.bytes || log.offset > 0 || bytes > limits::kMiB) break;
        short_logs.push_back(unread_.front());
      }
      if (!short_logs.empty()) {
        ASSIGN_OR_RETURN(out, logs_.ReadWhole(short_logs));
        continue;
      }
      ASSIGN_OR_RETURN(out,
                       logs_.Read(AttemptId{unread_.front()}, found_.at(unread_.front()).offset));
      if (out.empty()) unread_.pop_front();
    }
    for (v1::LogChunk& chunk : out) {
      Log& log = found_.at(chunk.attempt_id());
      chunk.set_job_id(log.job);
      chunk.set_rank(log.rank);
      chunk.set_has_peers(log.has_peers);
      log.offset = chunk.offset() + std::ssize(chunk.data());
    }
    return !unread_.empty();
  }

 private:
  struct Log {
    int64_t job;
    int rank;
    bool has_peers;
    int64_t offset;
    // Known once an attempt on an agent has ended with some output. A record of release 0.1.0 has
    // zero, however long its log is.
    std::optional<int64_t> bytes;
  };

  absl::Status FindLogs() {
    std::vector<int64_t> ids = {request_.job_id()};
    ids.insert(ids.end(), request_.more_job_ids().begin(), request_.more_job_ids().end());
    ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, store::ReadJobs(database_, ids));
    ASSIGN_OR_RETURN(const v1::ListHistoryResponse history,
                     store::AddDetails(database_, std::move(jobs), /*with_containers=*/false));
    std::map<int64_t, const v1::GetJobResponse*> by_id;
    for (const v1::GetJobResponse& job : history.jobs()) by_id[job.job().id()] = &job;
    for (const int64_t id : ids) {
      if (!by_id.contains(id))
        return absl::NotFoundError("there is no " + Reference(JobId{id}).ToString());
      for (const v1::Attempt& attempt : by_id[id]->attempts()) {
        if (request_.has_rank() && request_.rank() != attempt.rank()) continue;
        Log log = {
            id, attempt.rank(), by_id[id]->job().tasks_size() > 1,
            request_.offsets().contains(attempt.id()) ? request_.offsets().at(attempt.id()) : 0};
        if (attempt.has_exit() && !attempt.given_up() && !attempt.agent().empty() &&
            attempt.log_bytes() > 0)
          log.bytes = attempt.log_bytes();
        if (found_.emplace(attempt.id(), log).second) unread_.push_back(attempt.id());
      }
    }
    return absl::OkStatus();
  }

  store::Database& database_;
  store::LogStore& logs_;
  const v1::StreamLogsRequest request_;
  bool started_ = false;
  // Both by attempt.
  std::map<int64_t, Log> found_;
  std::deque<int64_t> unread_;
};

}  // namespace

std::unique_ptr<Feed<v1::LogChunk>> OpenFeedOfManyLogs(store::Database& database,
                                                       store::LogStore& logs,
                                                       const v1::StreamLogsRequest& request) {
  return std::make_unique<FeedOfManyLogs>(database, logs, request);
}

std::unique_ptr<Feed<v1::LogChunk>> OpenLogFeed(store::Database& database, store::LogStore& logs,
                                                WatchBroadcaster& broadcaster,
                                                const v1::StreamLogsRequest& request,
                                                const Wake& wake) {
  return std::make_unique<LogFeed>(database, logs, broadcaster, request, wake);
}

}  // namespace drover::telemetry
