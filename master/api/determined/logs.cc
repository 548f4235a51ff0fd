// Task logs and the master's log, served line by line.

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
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

// Returns the level that Determined's package and Python's logging put at the start of a line.
std::string LevelOf(const std::string& text) {
  static const RE2 kLevel(R"(^(?:\[rank=\d+\] )?(DEBUG|INFO|WARNING|ERROR|CRITICAL):)");
  std::string level = "INFO";
  RE2::PartialMatch(text, kLevel, &level);
  return "LOG_LEVEL_" + level;
}

std::string AllocationOf(const v1::Attempt& attempt) {
  return absl::StrCat(TaskId(attempt.job_id()), ".", attempt.number());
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
        levels_(x.QueryAll("levels")),
        agents_(x.QueryAll("agentIds")),
        allocations_(x.QueryAll("allocationIds")),
        containers_(x.QueryAll("containerIds")),
        search_(x.Query("enableRegex") == "true" ? x.Query("searchText")
                                                 : "(?i)" + RE2::QuoteMeta(x.Query("searchText")),
                RE2::Quiet),
        after_(x.QueryTime("timestampAfter", absl::InfinitePast())),
        before_(x.QueryTime("timestampBefore", absl::InfiniteFuture())),
        chunks_(Must(x.requester.Open(
            MakeMessage<v1::StreamLogsRequest>(
                {{"job_id", job}, {"follow", x.Query("follow") == "true" && !descending_}}),
            wake_))) {
    if (!search_.ok()) Must(Invalid("searchText: ", search_.error()));
    if (descending_) limit_ = std::min<int64_t>(limit_, 100'000);
    for (const std::string warning : warnings) {
      v1::LogChunk chunk;
      *chunk.mutable_time() = x.cluster.time();
      AddLine(chunk, "[drover] " + warning + "\n", /*from_task=*/false);
    }
  }

  absl::StatusOr<bool> Poll(std::vector<Json>& out) override {
    std::vector<v1::LogChunk> chunks;
    ASSIGN_OR_RETURN(const bool more, chunks_->Poll(chunks));
    for (v1::LogChunk& chunk : chunks) {
      if (!attempts_.contains(chunk.attempt_id())) RETURN_IF_ERROR(AddOpeningLine(chunk));
      Split(chunk);
    }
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
  absl::StatusOr<v1::GetJobResponse> ReadJob() const {
    v1::GetJobRequest request;
    request.set_id(job_);
    return requester_.Call(request);
  }

  // Says where each attempt ran, before its first output.
  absl::Status AddOpeningLine(const v1::LogChunk& first) {
    if (!known_.contains(first.attempt_id())) {
      ASSIGN_OR_RETURN(const v1::GetJobResponse found, ReadJob());
      for (const v1::Attempt& attempt : found.attempts()) known_[attempt.id()] = attempt;
    }
    const v1::Attempt& attempt = attempts_[first.attempt_id()] = known_[first.attempt_id()];
    if (!attempt.agent().empty())
      AddLine(first,
              absl::StrCat("[drover] attempt ", attempt.number(), " has started on ",
                           attempt.agent(), "\n"),
              /*from_task=*/false);
    return absl::OkStatus();
  }

  absl::Status AddClosingLine() {
    ASSIGN_OR_RETURN(const v1::GetJobResponse found, ReadJob());
    v1::LogChunk chunk;
    *chunk.mutable_time() =
        found.job().has_end_time() ? found.job().end_time() : ToProto(absl::Now());
    const v1::Troubles& troubles = found.job().troubles();
    for (const std::string& agent : troubles.excluded_agents())
      AddLine(chunk,
              "[drover] a log policy has matched, and the trial therefore will not schedule on " +
                  agent + " again\n",
              /*from_task=*/false);
    if (troubles.no_retries() && found.job().phase() == v1::PHASE_FAILED)
      AddLine(chunk, "[drover] trial failed and matched logs to a don't retry policy\n",
              /*from_task=*/false);
    if (!IsFinished(found.job().phase()) || found.spec().unmanaged()) return absl::OkStatus();
    AddLine(chunk, ClosingLine(found.job()), /*from_task=*/false);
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

  // A line that is not from the task has the rank -1.
  void AddLine(const v1::LogChunk& from, absl::string_view bytes, bool from_task = true) {
    // The package's launchers put each worker's rank before its lines.
    static const RE2 kRank(R"(^\[rank=(\d+)\] )");
    // Null bytes are valid in JSON, and Determined keeps them.
    const std::string text =
        absl::StrJoin(absl::StrSplit(bytes, '\0'), std::string(1, '\0'),
                      [](std::string* out, absl::string_view part) { *out += ToText(part); });
    int rank = from_task ? from.rank() : -1;
    RE2::PartialMatch(text, kRank, &rank);
    const absl::Time time = FromProto(from.time());
    const auto known = attempts_.find(from.attempt_id());
    const v1::Attempt& attempt =
        known != attempts_.end() ? known->second : v1::Attempt::default_instance();
    const std::string level = LevelOf(text);
    const auto excludes = [](const std::set<std::string>& wanted, const std::string& value) {
      return !wanted.empty() && !wanted.contains(value);
    };
    if (excludes(ranks_, absl::StrCat(rank)) || excludes(levels_, level) ||
        excludes(agents_, attempt.agent()) || excludes(allocations_, AllocationOf(attempt)) ||
        excludes(containers_, absl::StrCat(attempt.id())) || time <= after_ || time > before_ ||
        !RE2::PartialMatch(text, search_))
      return;
    const Json stamp = TimeOf(from.time());
    lines_.push_back(
        {{"id", absl::StrCat(++count_)},
         {"trialId", job_},
         {"taskId", TaskId(job_)},
         {"rankId", rank < 0 ? Json() : Json(rank)},
         {"agentId", attempt.agent()},
         {"allocationId", attempt.id() == 0 ? Json() : Json(AllocationOf(attempt))},
         {"containerId", attempt.id() == 0 ? Json() : Json(absl::StrCat(attempt.id()))},
         {"timestamp", stamp},
         {"level", level},
         {"log", text},
         {"message",
          absl::StrCat("[", stamp.is_null() ? "" : stamp.get<std::string>(), "] || ", text)}});
    if (descending_ && std::ssize(lines_) > limit_) lines_.pop_front();
  }

  const service::Requester requester_;
  const int64_t job_;
  const telemetry::Wake wake_;
  int64_t limit_;
  const bool descending_;
  const std::set<std::string> ranks_;
  const std::set<std::string> levels_;
  const std::set<std::string> agents_;
  const std::set<std::string> allocations_;
  const std::set<std::string> containers_;
  const RE2 search_;
  const absl::Time after_;
  const absl::Time before_;
  const std::unique_ptr<telemetry::Feed<v1::LogChunk>> chunks_;
  // The job's attempts as they were last read, and those of them whose output has begun.
  std::map<int64_t, v1::Attempt> known_;
  std::map<int64_t, v1::Attempt> attempts_;
  // Each attempt's incomplete last line, if it has one.
  std::map<int64_t, v1::LogChunk> partial_;
  std::deque<Json> lines_;
  int64_t count_ = 0;
};

Json SendLogs(Exchange& x, int64_t job) {
  x.RejectIfPresent({"sources", "stdtypes"});
  const int64_t experiment = x.Call<v1::GetJobRequest>({{"id", job}}).job().trial().experiment_id();
  const Json warnings = experiment != 0 && !x.IsFromTask()
                            ? x.ReadNote(ExperimentRef(experiment), kWarningsNote)
                            : Json();
  x.response = Must(api::StreamingResponse<Json>(std::make_unique<LineFeed>(x, job, warnings),
                                                 "application/json", WriteResult, ErrorOf));
  return nullptr;
}

// Returns the values by which the log can be filtered now, also where the client asks to follow.
Json SendLogFields(Exchange& x, int64_t job) {
  std::map<std::string, std::set<Json>> fields;
  for (const char* key :
       {"agentIds", "containerIds", "allocationIds", "rankIds", "stdtypes", "sources"})
    fields[key];
  const v1::GetJobResponse found = x.Call<v1::GetJobRequest>({{"id", job}});
  for (const v1::Attempt& attempt : found.attempts()) {
    fields["agentIds"].insert(attempt.agent());
    fields["containerIds"].insert(absl::StrCat(attempt.id()));
    fields["allocationIds"].insert(AllocationOf(attempt));
    fields["rankIds"].insert(attempt.rank());
  }
  WriteResult(fields, x.response.emplace().body);
  return nullptr;
}

Json RetainLogs(Exchange& x, const std::string& reference) {
  return EmptyResponse(x.Call<v1::SetLogRetentionRequest>(
      {{"reference", reference}, {"days", x.body.at("numDays")}}));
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
  // Without RBAC the package expects no refusal, and `det trial support-bundle` would end at one.
  if (!x.cluster.admin() && !x.master.config->rbac) {
    v1::Journal notice;
    v1::Journal::Line& line = *notice.add_lines();
    *line.mutable_time() = x.cluster.time();
    line.set_level("warning");
    line.set_text("only admins may read the master's log");
    WriteJournal(notice, 0, 0, x.response.emplace().body);
    return nullptr;
  }
  v1::Journal journal = x.Call<v1::ListJournalRequest>();
  int64_t offset = x.QueryNumber("offset");
  offset = std::clamp<int64_t>(offset < 0 ? journal.lines_size() + offset : offset, 0,
                               journal.lines_size());
  const int64_t limit = x.QueryNumber("limit");
  if (limit > 0 && limit < journal.lines_size() - offset)
    journal.mutable_lines()->erase(journal.lines().begin() + offset + limit, journal.lines().end());
  api::HttpResponse& response = x.response.emplace();
  const int64_t first = WriteJournal(journal, offset, 0, response.body);
  if (x.Query("follow") != "true" || limit > 0) return nullptr;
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
      {"GET", "/trials/*/logs/fields", [](Exchange& x) { return SendLogFields(x, x.PathId()); }},
      {"GET", "/tasks/*/logs/fields",
       [](Exchange& x) { return SendLogFields(x, JobOfTask(x.PathParam())); }},
      {"PUT", "/trials/*/retain_logs",
       [](Exchange& x) { return RetainLogs(x, JobRef(x.PathId())); }},
      {"PUT", "/experiments/*/retain_logs",
       [](Exchange& x) { return RetainLogs(x, ExperimentRef(x.PathId())); }},
      {"POST", "/cleanup_logs",
       [](Exchange& x) {
         return Json{{"removedCount", absl::StrCat(x.Call<v1::ApplyRetentionRequest>().logs())}};
       }},
      {"GET", "/master/logs", SendMasterLogs},
  };
}

}  // namespace drover::determined
