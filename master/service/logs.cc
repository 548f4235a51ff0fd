#include <map>

#include "master/service/service.h"
#include "master/store/history.h"

namespace drover::service {
namespace {

// One StreamLogs call: where it is in each attempt's output.
class LogReader {
 public:
  LogReader(const Parts& parts, const v1::StreamLogsRequest& request,
            const Stream<v1::LogChunk>& stream)
      : database_(parts.database), logs_(parts.logs), request_(request), stream_(stream) {}

  // Learns of new attempts, and of those that have ended. An attempt's end is committed after
  // the last of its output, so one that has ended is complete.
  absl::Status Refresh(const v1::Job& job) {
    has_peers_ = job.tasks_size() > 1;
    const int64_t first = open_.empty() ? newest_ + 1 : open_.begin()->first;
    ASSIGN_OR_RETURN(const std::vector<v1::Attempt> attempts,
                     store::ReadAttempts(database_, JobId{job.id()}, first));
    for (const v1::Attempt& attempt : attempts) {
      if (attempt.id() > newest_ && (!request_.has_rank() || request_.rank() == attempt.rank())) {
        const auto resumed = request_.offsets().find(attempt.id());
        open_[attempt.id()] = {attempt.rank(),
                               resumed == request_.offsets().end() ? 0 : resumed->second};
      }
      newest_ = std::max(newest_, attempt.id());
      if (const auto log = open_.find(attempt.id()); log != open_.end())
        log->second.ended = attempt.has_exit();
    }
    return absl::OkStatus();
  }

  // Sends what is stored. When following, a live attempt gets one page in its turn, so that a
  // noisy one cannot hide its peers. Returns whether more may be there already.
  absl::StatusOr<bool> Send() {
    bool more = false;
    for (auto entry = open_.begin(); entry != open_.end();) {
      OpenLog& log = entry->second;
      bool sent = false;
      do {
        ASSIGN_OR_RETURN(sent, SendPage(entry->first, log));
      } while (sent && (log.ended || !request_.follow()));
      more = more || sent;
      entry = log.ended ? open_.erase(entry) : std::next(entry);
    }
    return more;
  }

 private:
  struct OpenLog {
    int rank;
    int64_t offset;
    bool ended = false;
  };

  absl::StatusOr<bool> SendPage(int64_t attempt, OpenLog& log) {
    ASSIGN_OR_RETURN(std::vector<v1::LogChunk> chunks, logs_.Read(AttemptId{attempt}, log.offset));
    for (v1::LogChunk& chunk : chunks) {
      chunk.set_rank(log.rank);
      chunk.set_has_peers(has_peers_);
      log.offset = chunk.offset() + std::ssize(chunk.data());
      RETURN_IF_ERROR(stream_.Send(chunk));
    }
    return !chunks.empty();
  }

  store::Database& database_;
  store::LogStore& logs_;
  const v1::StreamLogsRequest& request_;
  const Stream<v1::LogChunk>& stream_;
  std::map<int64_t, OpenLog> open_;
  int64_t newest_ = 0;
  bool has_peers_ = false;
};

}  // namespace

absl::Status Service::StreamLogs(const Caller& /*caller*/, const v1::StreamLogsRequest& request,
                                 const Stream<v1::LogChunk>& stream) {
  const Reference reference = JobId{request.job_id()};
  for (const auto& [attempt, offset] : request.offsets()) {
    if (offset < 0 || offset > int64_t{1} << 60)
      return Invalid("offsets: ", offset, " is out of range");
  }
  Hub::Subscription subscription(parts_.hub, {.references = {reference}, .logs = true});
  LogReader reader(parts_, request, stream);
  Hub::News news;
  for (bool first = true, finished = false; !stream.cancelled(); first = false) {
    if (first || !news.jobs.empty()) {
      ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                       store::ReadJobs(parts_.database, {reference.id}));
      if (jobs.empty()) return absl::NotFoundError("there is no " + reference.ToString());
      finished = IsFinished(jobs[0].phase());
      RETURN_IF_ERROR(reader.Refresh(jobs[0]));
    }
    bool more = false;
    if (first || !news.empty()) {
      ASSIGN_OR_RETURN(more, reader.Send());
    }
    if (finished || !request.follow()) return absl::OkStatus();
    news = subscription.Wait(more ? absl::ZeroDuration() : absl::Seconds(1));
    news.logs = news.logs || more;
  }
  return absl::CancelledError();
}

}  // namespace drover::service
