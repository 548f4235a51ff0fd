#include "master/store/import_writer.h"

#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/store/contexts.h"
#include "master/store/experiment_edits.h"
#include "master/store/migrate.h"
#include "master/store/notes.h"
#include "master/store/table.h"

namespace drover::store {

ImportWriter::ImportWriter(std::unique_ptr<Connection> connection, std::string source, bool dry_run)
    : connection_(std::move(connection)),
      transaction_(*connection_),
      source_(std::move(source)),
      dry_run_(dry_run) {}

absl::StatusOr<std::unique_ptr<ImportWriter>> ImportWriter::Open(const std::string& options,
                                                                 const std::string& migrations,
                                                                 std::string source, bool dry_run) {
  ASSIGN_OR_RETURN(auto connection, Connection::Open(options, "drover-import"));
  std::unique_ptr<ImportWriter> writer(
      new ImportWriter(std::move(connection), std::move(source), dry_run));
  Connection& opened = *writer->connection_;
  if (dry_run) {
    ASSIGN_OR_RETURN(const Rows found, opened.Query("SELECT to_regclass('cluster') IS NULL"));
    if (found.at(0).Boolean(0))
      return absl::FailedPreconditionError(
          "Drover's database is not set up, and a dry run changes nothing; run drover-master "
          "--init");
    RETURN_IF_ERROR(Migrate(opened, migrations, /*may_upgrade=*/false));
  } else {
    RETURN_IF_ERROR(writer->TakeLead(migrations));
  }
  ASSIGN_OR_RETURN(const Rows cluster, opened.Query("SELECT id, batch FROM cluster"));
  writer->cluster_id_ = cluster.at(0).Text(0);
  writer->commit_number_ = cluster.at(0).Integer(1);
  RETURN_IF_ERROR(opened.Run("BEGIN"));
  return writer;
}

absl::Status ImportWriter::TakeLead(const std::string& migrations) {
  // The server may take a moment to notice that the lock's last holder is gone.
  const absl::Status locked = connection_->Run(
      "BEGIN; SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_lock(1685221238, 1); COMMIT");
  if (absl::IsUnavailable(locked)) return locked;
  if (!locked.ok())
    return absl::FailedPreconditionError(
        "a master or another import is using Drover's database; stop every master first, which "
        "leaves their tasks running");
  RETURN_IF_ERROR(Migrate(*connection_, migrations, /*may_upgrade=*/true));
  // A master that has only lost its connection must not go on with its old counters.
  return connection_->Run("UPDATE cluster SET epoch = epoch + 1, batch = batch + 1");
}

absl::Status ImportWriter::Write(const std::string& sql, const Params& params) {
  return dry_run_ ? absl::OkStatus() : transaction_.Query(sql, params).status();
}

absl::StatusOr<ImportWriter::Progress> ImportWriter::ReadProgress() {
  ASSIGN_OR_RETURN(
      const Rows rows,
      transaction_.Query("SELECT last_experiment, finished FROM imports WHERE source = $1",
                         {source_}));
  return rows.empty() ? Progress() : Progress{true, rows[0].Integer(0), rows[0].Boolean(1)};
}

absl::StatusOr<ImportWriter::Findings> ImportWriter::ReadFindings() {
  ASSIGN_OR_RETURN(
      const Rows rows,
      transaction_.Query("SELECT problem, subject FROM import_findings WHERE source = $1",
                         {source_}));
  Findings findings;
  for (const Row& row : rows) findings.emplace_back(row.Text(0), row.Text(1));
  return findings;
}

absl::Status ImportWriter::Commit(const Progress& progress, const Findings& findings) {
  Columns<2> columns;
  for (const auto& [problem, subject] : findings) columns.AddRow(problem, subject);
  Params params = {source_, progress.last_experiment, progress.finished};
  columns.MoveInto(params);
  RETURN_IF_ERROR(Write(R"(
      WITH found AS (INSERT INTO import_findings SELECT $1::text, * FROM unnest($4::text[], $5::text[]))
      INSERT INTO imports VALUES ($1, $2, $3)
      ON CONFLICT (source) DO UPDATE SET last_experiment = $2, finished = $3)",
                        params));
  return dry_run_ ? RollBack() : connection_->Run("COMMIT; BEGIN");
}

absl::StatusOr<std::vector<std::string>> ImportWriter::FindTaken(const std::string& jobs,
                                                                 const std::string& experiments) {
  // A deleted job's checkpoints stay until their files are gone.
  ASSIGN_OR_RETURN(const Rows rows, transaction_.Query(R"(
      (SELECT 'experiment/' || id FROM experiments WHERE id = ANY($2::bigint[]) ORDER BY id LIMIT 5)
      UNION ALL (SELECT 'job/' || id FROM (
        SELECT id FROM jobs WHERE id = ANY($1::bigint[])
        UNION SELECT job_id FROM checkpoints WHERE job_id = ANY($1)) taken ORDER BY id LIMIT 5))",
                                                       {jobs, experiments}));
  std::vector<std::string> taken;
  for (const Row& row : rows) taken.push_back(row.Text(0));
  return taken;
}

absl::StatusOr<int64_t> ImportWriter::Reserve(core::Counters last) {
  if (dry_run_) return 0;
  ASSIGN_OR_RETURN(const Rows rows, transaction_.Query(R"(
      UPDATE cluster SET last_job = greatest(last_job, $1),
        last_experiment = greatest(last_experiment, $2), last_attempt = last_attempt + $3
      RETURNING last_attempt - $3)",
                                                       {last.job, last.experiment, last.attempt}));
  return rows.at(0).Integer(0);
}

absl::Status ImportWriter::WriteRecords(const core::Records& records) {
  // WriteBatch cannot be part of a larger transaction, so this uses only its tables' SQL.
  for (const AnyTable& table : CoreTables()) {
    std::vector<ArrayParam> arrays(table.schema.columns.size());
    table.encode(records, [&] { return arrays.data(); });
    if (arrays.front().bytes() == 0) continue;
    Params params = {0, commit_number_};
    for (ArrayParam& array : arrays) params.push_back(std::move(array).Finish());
    RETURN_IF_ERROR(Write(absl::StrCat("WITH fence AS (SELECT $1::bigint unused, ", kCommitNumber,
                                       " commit_number)", table.schema.Clauses(3), " SELECT 1"),
                          params));
  }
  std::vector<std::string> references;
  references.reserve(records.experiments.size());
  for (const auto& entry : records.experiments)
    references.push_back(Reference(entry.first).ToString());
  if (references.empty()) return absl::OkStatus();
  return Write("DELETE FROM outbox WHERE reference = ANY($1)", {TextsParam(references)});
}

absl::Status ImportWriter::WriteCheckpointStates(const std::vector<std::string>& all,
                                                 const std::vector<std::string>& deleted) {
  return Write(R"(
      UPDATE checkpoints SET imported = true, reviewed = true,
        state = CASE WHEN id IN (SELECT unnest($2::text[])) THEN 'deleted' ELSE state END
      WHERE id = ANY($1))",
               {TextsParam(all), TextsParam(deleted)});
}

absl::Status ImportWriter::WriteArchived(ExperimentId id) {
  v1::ExperimentEdits edits;
  edits.set_archived(true);
  return dry_run_ ? absl::OkStatus() : EditExperiment(transaction_, id, edits);
}

absl::Status ImportWriter::WriteLogRetention(JobId id, int64_t days) {
  return Write("UPDATE jobs SET log_days = $2 WHERE id = $1", {Raw(id), days});
}

absl::Status ImportWriter::WriteContext(const std::string& digest, absl::string_view archive,
                                        const std::string& owner) {
  return dry_run_ ? absl::OkStatus() : store::WriteContext(transaction_, digest, archive, owner);
}

absl::Status ImportWriter::WriteLogs(LogStore& logs, const std::vector<AgentReport>& pieces) {
  if (dry_run_ || pieces.empty()) return absl::OkStatus();
  AgentReports reports;
  for (const AgentReport& piece : pieces) reports.push_back(&piece);
  return logs.Write(reports).status();
}

absl::Status ImportWriter::WriteMetrics(MetricBatch metrics) {
  return dry_run_ ? absl::OkStatus() : std::move(metrics).Write(transaction_).status();
}

absl::Status ImportWriter::WriteNotes(Notes notes) {
  if (notes.bytes() == 0) return absl::OkStatus();
  Params params = {absl::ToUnixMicros(absl::Now())};
  notes.MoveInto(params);
  return Write(R"(
      INSERT INTO notes (create_micros, update_micros, about, key, json, owner)
      SELECT $1::bigint, $1, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[])
      ON CONFLICT DO NOTHING)",
               params);
}

absl::StatusOr<bool> ImportWriter::HasNamedNote(const std::string& key) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      transaction_.Query("SELECT id FROM all_notes WHERE key = $1 AND about LIKE 'workspace/%'",
                         {key}));
  return !rows.empty();
}

absl::StatusOr<bool> ImportWriter::HasCheckpoint(const std::string& id) {
  if (dry_run_) return true;
  ASSIGN_OR_RETURN(const Rows rows,
                   transaction_.Query("SELECT id FROM checkpoints WHERE id = $1", {id}));
  return !rows.empty();
}

absl::Status ImportWriter::WriteNamedNote(const v1::Note& note, const HeldCheckpoints& held) {
  if (dry_run_) return absl::OkStatus();
  v1::SetNoteRequest request;
  request.set_about(note.about());
  request.set_key(note.key());
  request.set_json(note.json());
  ASSIGN_OR_RETURN(const v1::Note written,
                   WriteNote(transaction_, request, held, note.owner(), /*own_only=*/false,
                             FromProto(note.create_time())));
  return Write("UPDATE models SET update_micros = $2 WHERE id = $1",
               {written.id(), absl::ToUnixMicros(FromProto(note.update_time()))});
}

}  // namespace drover::store
