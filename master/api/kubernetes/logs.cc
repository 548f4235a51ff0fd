// A pod's log, which is that of its task's latest attempt.

#include <deque>

#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/base/time.h"
#include "common/model/pod.h"
#include "master/api/kubernetes/handlers.h"

namespace drover::kubernetes_api {
namespace {

// `tailLines` looks this far back for each line, within these bounds.
constexpr int64_t kTailBytesPerLine = limits::kKiB;
constexpr int64_t kMinTailBytes = limits::kMiB;
constexpr int64_t kMaxTailBytes = 32 * limits::kMiB;

struct LogOptions {
  bool follow = false;
  bool timestamps = false;
  std::optional<int64_t> tail_lines;
  int64_t limit_bytes = INT64_MAX;
  absl::Time since = absl::InfinitePast();
};

absl::StatusOr<LogOptions> OptionsOf(const Exchange& x) {
  LogOptions options = {.follow = x.Flag("follow"), .timestamps = x.Flag("timestamps")};
  ASSIGN_OR_RETURN(options.tail_lines, x.Number("tailLines"));
  ASSIGN_OR_RETURN(const std::optional<int64_t> limit, x.Number("limitBytes"));
  if (limit > 0) options.limit_bytes = *limit;
  ASSIGN_OR_RETURN(const std::optional<int64_t> seconds, x.Number("sinceSeconds"));
  if (seconds) options.since = absl::Now() - absl::Seconds(*seconds);
  if (const std::string time = x.Query("sinceTime");
      !time.empty() && !absl::ParseTime(absl::RFC3339_full, time, &options.since, nullptr))
    return Invalid("sinceTime: must be such as 2030-01-31T12:00:00Z");
  return options;
}

// Reads what is stored, of which it may keep only the tail, and then follows from where that ended.
class LogStream {
 public:
  // With an `attempt` of zero, it waits for the task's next.
  LogStream(Exchange& x, const LogOptions& options, const v1::GetJobResponse& found, int rank,
            int64_t attempt)
      : x_(x.shared_from_this()), options_(options), attempt_(attempt) {
    request_.set_job_id(found.job().id());
    request_.set_rank(rank);
    for (const v1::Attempt& other : found.attempts()) {
      if (other.rank() == rank && other.id() != attempt)
        (*request_.mutable_offsets())[other.id()] = int64_t{1} << 60;
    }
    if (options.tail_lines)
      request_.set_tail_bytes(
          std::clamp(std::min(*options.tail_lines, kMaxTailBytes) * kTailBytesPerLine,
                     kMinTailBytes, kMaxTailBytes));
  }

  absl::Status Open() {
    ASSIGN_OR_RETURN(feed_, x_->requester.Open(request_, x_->request.wake));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Poll(std::string& out) {
    std::vector<v1::LogChunk> chunks;
    ASSIGN_OR_RETURN(bool more, feed_->Poll(chunks));
    for (const v1::LogChunk& chunk : chunks) Add(chunk);
    if (!chunks.empty()) x_->request.wake();
    if (!request_.follow() && more && options_.tail_lines) return true;
    for (; !lines_.empty(); lines_.pop_front()) {
      const size_t size = std::min<size_t>(lines_.front().size(), options_.limit_bytes);
      out.append(lines_.front(), 0, size);
      options_.limit_bytes -= static_cast<int64_t>(size);
    }
    if (!request_.follow() && !more && options_.follow) {
      options_.tail_lines.reset();
      request_.set_follow(true);
      request_.clear_tail_bytes();
      feed_.reset();
      RETURN_IF_ERROR(Open());
      x_->request.wake();
      more = true;
    } else if (request_.follow() && more && chunks.empty()) {
      more = !IsComplete();
    }
    return more && options_.limit_bytes > 0;
  }

 private:
  void Add(const v1::LogChunk& chunk) {
    if (attempt_ == 0) attempt_ = chunk.attempt_id();
    if (chunk.attempt_id() != attempt_) return;
    (*request_.mutable_offsets())[attempt_] = chunk.offset() + std::ssize(chunk.data());
    if (FromProto(chunk.time()) < options_.since) return;
    for (absl::string_view rest = chunk.data(); !rest.empty();) {
      const absl::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
      rest.remove_prefix(line.size());
      if (at_line_start_ || lines_.empty()) lines_.emplace_back();
      if (at_line_start_ && options_.timestamps)
        lines_.back() =
            absl::FormatTime("%Y-%m-%dT%H:%M:%E9SZ ", FromProto(chunk.time()), absl::UTCTimeZone());
      absl::StrAppend(&lines_.back(), line);
      at_line_start_ = line.back() == '\n';
      if (options_.tail_lines && std::ssize(lines_) > *options_.tail_lines) lines_.pop_front();
    }
  }

  // Whether the attempt has ended while its job goes on, and all of its output has been read.
  bool IsComplete() {
    if (SteadyNow() < next_check_) return false;
    next_check_ = SteadyNow() + absl::Seconds(2);
    v1::GetJobRequest request;
    request.set_id(request_.job_id());
    const v1::GetJobResponse found = x_->requester.Call(request).value_or(v1::GetJobResponse());
    for (const v1::Attempt& attempt : found.attempts()) {
      if (attempt_ == 0 && attempt.rank() == request_.rank() &&
          !request_.offsets().contains(attempt.id()))
        attempt_ = attempt.id();
      if (attempt.id() == attempt_)
        return attempt.has_exit() && (*request_.mutable_offsets())[attempt_] >= attempt.log_bytes();
    }
    return false;
  }

  const std::shared_ptr<Exchange> x_;
  LogOptions options_;
  int64_t attempt_;
  v1::StreamLogsRequest request_;
  std::unique_ptr<telemetry::Feed<v1::LogChunk>> feed_;
  std::deque<std::string> lines_;
  bool at_line_start_ = true;
  absl::Time next_check_ = absl::InfinitePast();
};

}  // namespace

absl::StatusOr<HttpResponse> SendLog(Exchange& x) {
  ASSIGN_OR_RETURN(const ItemPtr pod, FindItem(x));
  ASSIGN_OR_RETURN(const LogOptions options, OptionsOf(x));
  v1::GetJobRequest request;
  request.set_id(pod->job);
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, x.requester.Call(request));
  const v1::Task& task = found.job().tasks(pod->rank);
  if (const std::string name = x.Query("container");
      !name.empty() && std::ranges::count(ContainersOf(found.spec().roles(task.role())), name,
                                          &v1::Container::name) == 0)
    return Invalid("container ", Quote(name), " is not valid for pod ", x.name);

  const auto latest = std::ranges::find(found.attempts(), task.attempt_id(), &v1::Attempt::id);
  // While a pod backs off, its last run is both its log and its previous one.
  const bool backs_off = latest != found.attempts().end() && IsBackingOff(task, *latest);
  const int number = backs_off
                         ? task.attempts()
                         : task.attempts() + (task.state() == v1::TASK_STATE_PENDING ? 1 : 0) -
                               (x.Flag("previous") ? 1 : 0);
  const auto attempt = std::ranges::find_if(found.attempts(), [&](const v1::Attempt& each) {
    return each.rank() == pod->rank && each.number() == number;
  });
  const bool exists = attempt != found.attempts().end();
  if (!exists && x.Flag("previous")) return Invalid("pod ", x.name, " has not been restarted");
  if (!exists && !options.follow) return Invalid("pod ", x.name, " is waiting to start");
  const auto stream =
      std::make_shared<LogStream>(x, options, found, pod->rank, exists ? attempt->id() : 0);
  RETURN_IF_ERROR(stream->Open());
  return HttpResponse{.headers = {{"content-type", "text/plain"}},
                      .more = std::bind_front(&LogStream::Poll, stream)};
}

}  // namespace drover::kubernetes_api
