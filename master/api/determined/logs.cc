// Task logs and the master's log, served line by line.

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// A line that never ends is sent in pieces of about this size.
constexpr size_t kMaxLineBytes = 64 * 1024;

std::string ErrorOf(const absl::Status& status) {
  return Json{{"error", {{"grpcCode", status.code()}, {"message", ToText(status.message())}}}}
             .dump() +
         "\n";
}

void WriteResult(const Json& line, std::string& out) {
  absl::StrAppend(&out, R"({"result":)", line.dump(), "}\n");
}

absl::Time QueryTime(const Exchange& x, const char* name, absl::Time time) {
  if (!x.Query(name).empty() && !absl::ParseTime(absl::RFC3339_full, x.Query(name), &time, nullptr))
    Must(Invalid(name, ": is not a time"));
  return time;
}

// Returns the line with which Determined closes a task's log. `det command run` exits with 0
// whatever the command did, so people and scripts go by these words.
std::string ClosingLine(const v1::Job& job) {
  if (job.phase() == v1::PHASE_COMPLETED)
    return "[drover] resources exited successfully with a zero exit code\n";
  if (job.phase() == v1::PHASE_FAILED && job.exit_code() != 0) {
    return absl::StrCat("[drover] resources failed with non-zero exit code: ",
                        "container failed with non-zero exit code: ", job.exit_code(), "\n");
  }
  return absl::StrCat("[drover] ", PhaseName(job.phase()), job.reason().empty() ? "" : ": ",
                      job.reason(), "\n");
}

class LineFeed : public telemetry::Feed<Json> {
 public:
  LineFeed(Exchange& x, int64_t job, const Json& warnings)
      : requester_(x.requester),
        job_(job),
        wake_(x.request.wake),
        limit_(x.QueryNumber("limit") > 0 ? x.QueryNumber("limit") : INT64_MAX),
        descending_(x.Query("orderBy") == "ORDER_BY_DESC"),
        ranks_(x.QueryAll("rankIds")),
        search_(x.Query("enableRegex") == "true" ? x.Query("searchText")
                                                 : "(?i)" + RE2::QuoteMeta(x.Query("searchText")),
                RE2::Quiet),
        after_(QueryTime(x, "timestampAfter", absl::InfinitePast())),
        before_(QueryTime(x, "timestampBefore", absl::InfiniteFuture())),
        chunks_(Must(x.requester.Open(
            MakeMessage<v1::StreamLogsRequest>(
                {{"job_id", job}, {"follow", x.Query("follow") == "true" && !descending_}}),
            wake_))) {
    if (!search_.ok()) Must(Invalid("searchText: ", search_.error()));
    if (descending_) limit_ = std::min<int64_t>(limit_, 100'000);
    for (const std::string warning : warnings) {
      v1::LogChunk chunk;
      *chunk.mutable_time() = x.cluster.time();
      AddLine(chunk, "[drover] " + warning + "\n");
    }
  }

  absl::StatusOr<bool> Poll(std::vector<Json>& out) override {
    std::vector<v1::LogChunk> chunks;
    ASSIGN_OR_RETURN(const bool more, chunks_->Poll(chunks));
    for (v1::LogChunk& chunk : chunks) Split(chunk);
    for (const auto& [attempt, rest] : partial_) {
      if (!more) AddLine(rest, rest.data() + "\n");
    }
    if (!more) RETURN_IF_ERROR(AddClosingLine());
    if (!chunks.empty()) wake_();
    if (descending_ && more) return true;
    if (descending_) std::ranges::reverse(lines_);
    for (; !lines_.empty() && limit_ > 0; --limit_, lines_.pop_front())
      out.push_back(std::move(lines_.front()));
    return more && limit_ > 0;
  }

 private:
  absl::Status AddClosingLine() {
    v1::GetJobRequest request;
    request.set_id(job_);
    ASSIGN_OR_RETURN(const v1::GetJobResponse found, requester_.Call(request));
    if (!IsFinished(found.job().phase()) || found.spec().unmanaged()) return absl::OkStatus();
    v1::LogChunk chunk;
    *chunk.mutable_time() = found.job().end_time();
    AddLine(chunk, ClosingLine(found.job()));
    return absl::OkStatus();
  }

  void Split(v1::LogChunk& chunk) {
    if (auto earlier = partial_.extract(chunk.attempt_id()))
      chunk.mutable_data()->insert(0, earlier.mapped().data());
    absl::string_view rest = chunk.data();
    for (size_t end = 0; (end = rest.find('\n')) != absl::string_view::npos;
         rest.remove_prefix(end + 1))
      AddLine(chunk, rest.substr(0, end + 1));
    if (rest.size() > kMaxLineBytes) return AddLine(chunk, rest);
    if (rest.empty()) return;
    chunk.set_data(std::string(rest));
    partial_[chunk.attempt_id()] = std::move(chunk);
  }

  void AddLine(const v1::LogChunk& from, absl::string_view bytes) {
    // The package's launchers put each worker's rank before its lines.
    static const RE2 kRank(R"(^\[rank=(\d+)\] )");
    const std::string text = ToText(bytes);
    int rank = from.rank();
    RE2::PartialMatch(text, kRank, &rank);
    const absl::Time time = FromProto(from.time());
    if ((!ranks_.empty() && !ranks_.contains(absl::StrCat(rank))) || time <= after_ ||
        time > before_ || !RE2::PartialMatch(text, search_))
      return;
    const Json stamp = TimeOf(from.time());
    lines_.push_back({{"id", absl::StrCat(++count_)},
                      {"trialId", job_},
                      {"taskId", TaskId(job_)},
                      {"rankId", rank},
                      {"timestamp", stamp},
                      {"level", "LOG_LEVEL_UNSPECIFIED"},
                      {"log", text},
                      {"message", absl::StrCat("[", stamp.is_null() ? "" : stamp.get<std::string>(),
                                               "] || ", text)}});
    if (descending_ && std::ssize(lines_) > limit_) lines_.pop_front();
  }

  const service::Requester requester_;
  const int64_t job_;
  const telemetry::Wake wake_;
  int64_t limit_;
  const bool descending_;
  const std::set<std::string> ranks_;
  const RE2 search_;
  const absl::Time after_;
  const absl::Time before_;
  const std::unique_ptr<telemetry::Feed<v1::LogChunk>> chunks_;
  // Each attempt's incomplete last line, if it has one.
  std::map<int64_t, v1::LogChunk> partial_;
  std::deque<Json> lines_;
  int64_t count_ = 0;
};

Json SendLogs(Exchange& x, int64_t job) {
  x.RejectIfPresent({"agentIds", "allocationIds", "containerIds", "levels", "sources", "stdtypes"});
  const int64_t experiment = x.Call<v1::GetJobRequest>({{"id", job}}).job().trial().experiment_id();
  const Json warnings = experiment != 0 && !x.IsFromTask()
                            ? x.ReadNote(ExperimentRef(experiment), kWarningsNote)
                            : Json();
  x.response = Must(api::StreamingResponse<Json>(std::make_unique<LineFeed>(x, job, warnings),
                                                 "application/json", WriteResult, ErrorOf));
  return nullptr;
}

// Appends the journal's lines to `out`, except for the first `skipped`. Returns the last line's
// number, or `last` if there are no lines.
int64_t WriteJournal(const v1::Journal& journal, int64_t skipped, int64_t last, std::string& out) {
  for (const v1::Journal::Line& line : journal.lines()) {
    last = line.number();
    if (--skipped >= 0) continue;
    WriteResult({{"logEntry",
                  {{"id", last},
                   {"timestamp", TimeOf(line.time())},
                   {"message", line.text()},
                   {"level", "LOG_LEVEL_" + absl::AsciiStrToUpper(line.level())}}}},
                out);
  }
  return last;
}

Json SendMasterLogs(Exchange& x) {
  x.RejectIfPresent({"limit"});
  const v1::Journal journal = x.Call<v1::ListJournalRequest>();
  const int64_t offset = x.QueryNumber("offset");
  api::HttpResponse& response = x.response.emplace();
  const int64_t first =
      WriteJournal(journal, offset < 0 ? journal.lines_size() + offset : offset, 0, response.body);
  if (x.Query("follow") != "true") return nullptr;
  response.more = [requester = x.requester,
                   last = first](std::string& out) mutable -> absl::StatusOr<bool> {
    v1::ListJournalRequest request;
    request.set_after(last);
    ASSIGN_OR_RETURN(const v1::Journal more, requester.Call(request));
    last = WriteJournal(more, 0, last, out);
    return true;
  };
  return nullptr;
}

}  // namespace

Routes LogRoutes() {
  return {
      {"GET", "/trials/*/logs", [](Exchange& x) { return SendLogs(x, x.PathId()); }},
      {"GET", "/tasks/*/logs", [](Exchange& x) { return SendLogs(x, JobOfTask(x.PathParam())); }},
      {"GET", "/master/logs", SendMasterLogs},
  };
}

}  // namespace drover::determined
