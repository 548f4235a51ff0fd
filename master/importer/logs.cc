#include "master/importer/logs.h"

#include "common/base/limits.h"
#include "common/base/time.h"

namespace drover::importer {
namespace {

// Old releases wrote to `trial_logs`, so a trial that has lines in both has those first.
constexpr std::array kLogQueries = {
    R"(SELECT trial_id, rank_id, level, (date_part('epoch', timestamp) * 1e6)::bigint, coalesce(log, message)
       FROM trial_logs WHERE trial_id = ANY($1::integer[]) ORDER BY trial_id, id)",
    R"(SELECT run_id, rank_id, level, (date_part('epoch', timestamp) * 1e6)::bigint, log
       FROM run_id_task_id JOIN task_logs USING (task_id)
       WHERE run_id = ANY($1::integer[]) ORDER BY run_id, id)"};

constexpr size_t kPiecesPerWrite = 10'000;
// A piece has one time, so lines that are further apart than this begin a new one.
constexpr absl::Duration kTimeResolution = absl::Seconds(1);

class LogCopier {
 public:
  LogCopier(Trials& trials, store::ImportWriter& writer, store::LogStore& logs, Report& report)
      : trials_(trials), writer_(writer), logs_(logs), report_(report) {}

  absl::Status Add(const store::Row& row) {
    v1::Attempt& attempt = trials_.at(row.Integer(0)).attempt;
    std::string line = row.IsNull(1) ? "" : absl::StrCat("[rank=", row.Integer(1), "] ");
    absl::StrAppend(&line, row.Text(2), row.Text(2).empty() ? "" : ": ", row.Text(4));
    if (!line.ends_with('\n')) line += '\n';
    const absl::Time time =
        row.IsNull(3) ? FromProto(attempt.start_time()) : absl::FromUnixMicros(row.Integer(3));
    for (size_t start = 0; start < line.size(); start += limits::kPieceBytes)
      Append(attempt, time, absl::string_view(line).substr(start, limits::kPieceBytes));
    ++lines_;
    return bytes_ >= kBytesPerWrite || pieces_.size() >= kPiecesPerWrite ? Flush()
                                                                         : absl::OkStatus();
  }

  absl::Status Flush() {
    report_.Count("log line", std::exchange(lines_, 0));
    report_.ShowProgress();
    bytes_ = 0;
    return writer_.WriteLogs(logs_, std::exchange(pieces_, {}));
  }

 private:
  void Append(v1::Attempt& attempt, absl::Time time, absl::string_view text) {
    v1::Report* piece = pieces_.empty() ? nullptr : &pieces_.back().report;
    if (piece == nullptr || piece->attempt_id() != attempt.id() ||
        piece->log().size() + text.size() > limits::kPieceBytes ||
        absl::AbsDuration(time - FromProto(piece->time())) >= kTimeResolution) {
      piece = &pieces_.emplace_back(store::AgentReport{attempt.agent()}).report;
      piece->set_attempt_id(attempt.id());
      piece->set_log_offset(attempt.log_bytes());
      *piece->mutable_time() = ToProto(time);
    }
    absl::StrAppend(piece->mutable_log(), text);
    attempt.set_log_bytes(attempt.log_bytes() + std::ssize(text));
    bytes_ += text.size();
  }

  Trials& trials_;
  store::ImportWriter& writer_;
  store::LogStore& logs_;
  Report& report_;
  // These three are what has yet to be written.
  std::vector<store::AgentReport> pieces_;
  size_t bytes_ = 0;
  int64_t lines_ = 0;
};

}  // namespace

absl::Status ImportLogs(Source& source, Trials& trials, store::ImportWriter& writer,
                        store::LogStore& logs, Report& report) {
  LogCopier copier(trials, writer, logs, report);
  for (const char* sql : kLogQueries)
    RETURN_IF_ERROR(source.ForEachRow(sql, {store::NumbersParam(NumbersOf(trials))},
                                      [&](const store::Row& row) { return copier.Add(row); }));
  return copier.Flush();
}

}  // namespace drover::importer
