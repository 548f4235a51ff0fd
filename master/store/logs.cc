#include "master/store/logs.h"

#include <algorithm>

#include "common/base/time.h"

namespace drover::store {
namespace {

class PostgresLogs : public LogStore {
 public:
  explicit PostgresLogs(Database& database) : database_(database) {}

  absl::StatusOr<std::vector<JobId>> Write(const AgentReports& reports) override {
    Columns<5> columns;
    for (const AgentReport* agent_report : reports) {
      const auto& [agent, report] = *agent_report;
      columns.AddRow(report.attempt_id(), agent, report.log_offset() + std::ssize(report.log()),
                     absl::ToUnixMicros(FromProto(report.time())), Blob{report.log()});
    }
    Params params;
    columns.MoveInto(params);
    ASSIGN_OR_RETURN(const Rows rows, database_.Query(R"(
        WITH wanted AS (
          SELECT given.*, attempts.job_id
          FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::bytea[])
            given (id, agent, end_offset, unix_micros, data)
          JOIN attempts USING (id, agent)
        ), put AS (
          INSERT INTO logs SELECT id, end_offset, unix_micros, data FROM wanted ON CONFLICT DO NOTHING
        )
        SELECT DISTINCT job_id FROM wanted)",
                                                      params));
    std::vector<JobId> jobs;
    jobs.reserve(rows.size());
    for (const Row& row : rows) jobs.push_back(JobId{row.Integer(0)});
    return jobs;
  }

  absl::Status Drop(Database& database, const std::vector<int64_t>& attempts) override {
    return database.Query("DELETE FROM logs WHERE attempt_id = ANY($1)", {NumbersParam(attempts)})
        .status();
  }

  absl::StatusOr<int64_t> End(AttemptId attempt) override {
    ASSIGN_OR_RETURN(
        const Rows rows,
        database_.Query("SELECT coalesce(max(end_offset), 0) FROM logs WHERE attempt_id = $1",
                        {Raw(attempt)}));
    return rows.at(0).Integer(0);
  }

  absl::StatusOr<std::vector<v1::LogChunk>> ReadWhole(
      const std::vector<int64_t>& attempts) override {
    ASSIGN_OR_RETURN(const Rows rows, database_.Query(R"(
        SELECT attempt, piece.* FROM unnest($1::bigint[]) WITH ORDINALITY given (attempt, number),
          LATERAL (SELECT end_offset, unix_micros, data FROM logs WHERE attempt_id = attempt OFFSET 0) piece
        ORDER BY number, end_offset)",
                                                      {NumbersParam(attempts)}));
    std::vector<v1::LogChunk> chunks;
    for (int64_t offset = 0; const Row& row : rows) {
      if (!chunks.empty() && chunks.back().attempt_id() != row.Integer(0)) offset = 0;
      offset = AppendChunk(AttemptId{row.Integer(0)}, offset,
                           {row.Integer(1), row.Integer(2), row.Text(3)}, chunks);
    }
    return chunks;
  }

 private:
  absl::StatusOr<std::vector<Piece>> ReadPieces(AttemptId attempt, int64_t offset) override {
    ASSIGN_OR_RETURN(
        const Rows rows,
        database_.Query(R"(
        SELECT end_offset, unix_micros, data FROM logs
        WHERE attempt_id = $1 AND end_offset > $2 AND end_offset <= $3 ORDER BY end_offset LIMIT $4)",
                        {Raw(attempt), offset, absl::StrCat(offset + kWindowBytes), kMaxPieces}));
    std::vector<Piece> pieces;
    pieces.reserve(rows.size());
    for (const Row& row : rows) pieces.push_back({row.Integer(0), row.Integer(1), row.Text(2)});
    return pieces;
  }

  Database& database_;
};

}  // namespace

absl::StatusOr<std::vector<v1::LogChunk>> LogStore::Read(AttemptId attempt, int64_t offset) {
  ASSIGN_OR_RETURN(std::vector<Piece> pieces, ReadPieces(attempt, offset));
  std::vector<v1::LogChunk> chunks;
  for (Piece& piece : pieces) offset = AppendChunk(attempt, offset, std::move(piece), chunks);
  return chunks;
}

absl::StatusOr<std::vector<v1::LogChunk>> LogStore::ReadWhole(
    const std::vector<int64_t>& attempts) {
  std::vector<v1::LogChunk> chunks;
  for (const int64_t attempt : attempts) {
    for (int64_t offset = 0;;) {
      ASSIGN_OR_RETURN(std::vector<v1::LogChunk> next, Read(AttemptId{attempt}, offset));
      if (next.empty()) break;
      offset = next.back().offset() + std::ssize(next.back().data());
      std::ranges::move(next, std::back_inserter(chunks));
    }
  }
  return chunks;
}

int64_t LogStore::AppendChunk(AttemptId attempt, int64_t offset, Piece piece,
                              std::vector<v1::LogChunk>& chunks) {
  auto& [end_offset, unix_micros, data] = piece;
  data.erase(0, std::max<int64_t>(std::ssize(data) - (end_offset - offset), 0));
  v1::LogChunk& chunk = chunks.emplace_back();
  chunk.set_attempt_id(Raw(attempt));
  chunk.set_offset(end_offset - std::ssize(data));
  chunk.set_data(std::move(data));
  *chunk.mutable_time() = ToProto(absl::FromUnixMicros(unix_micros));
  return end_offset;
}

std::unique_ptr<LogStore> MakePostgresLogs(Database& database) {
  return std::make_unique<PostgresLogs>(database);
}

}  // namespace drover::store
