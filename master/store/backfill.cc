#include "master/store/backfill.h"

#include <absl/strings/str_join.h>

#include "common/base/time.h"
#include "common/model/reference.h"
#include "master/store/checkpoints.h"
#include "master/store/metric_writer.h"
#include "master/store/models.h"

namespace drover::store {
namespace {

absl::Status BackfillJobs(Database& database) {
  for (int64_t after = 0;;) {
    ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                     ParseRecords<v1::Job>(database.Query(
                         "SELECT record FROM jobs WHERE id > $1 ORDER BY id LIMIT 5000", {after})));
    if (jobs.empty()) return absl::OkStatus();
    after = jobs.back().id();
    Columns<5> columns;
    ArrayParam exit_codes;
    for (const v1::Job& job : jobs) {
      const auto micros = [](const auto& time) { return absl::ToUnixMicros(FromProto(time)); };
      columns.AddRow(job.id(), ArrayOf(job), micros(job.create_time()), micros(job.start_time()),
                     micros(job.end_time()));
      exit_codes.AddNullable(ExitCodeOf(job));
    }
    Params params;
    columns.MoveInto(params);
    params.push_back(std::move(exit_codes).Finish());
    RETURN_IF_ERROR(database
                        .Query(R"(
        UPDATE jobs SET (array_id, create_micros, start_micros, end_micros, exit_code) =
          (parsed.array_id, created, started, ended, code)
        FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
          parsed (id, array_id, created, started, ended, code)
        WHERE jobs.id = parsed.id AND jobs.id = ANY($1))",
                               params)
                        .status());
  }
}

absl::Status BackfillTrialKeys(Database& database) {
  for (int64_t after = 0;;) {
    ASSIGN_OR_RETURN(
        const std::vector<v1::Job> jobs,
        ParseRecords<v1::Job>(database.Query(
            "SELECT record FROM jobs WHERE id > $1 AND experiment_id > 0 ORDER BY id LIMIT 5000",
            {after})));
    if (jobs.empty()) return absl::OkStatus();
    after = jobs.back().id();
    Columns<2> columns;
    for (const v1::Job& job : jobs) {
      if (!job.trial().key().empty()) columns.AddRow(job.id(), Blob{job.trial().key()});
    }
    Params params;
    columns.MoveInto(params);
    RETURN_IF_ERROR(database
                        .Query(R"(
        UPDATE jobs SET trial_key = key FROM unnest($1::bigint[], $2::bytea[]) parsed (id, key)
        WHERE jobs.id = parsed.id AND jobs.id = ANY($1))",
                               params)
                        .status());
  }
}

absl::Status BackfillExperiments(Database& database) {
  ASSIGN_OR_RETURN(const std::vector<v1::Experiment> experiments,
                   ParseRecords<v1::Experiment>(database.Query("SELECT record FROM experiments")));
  Columns<2> columns;
  for (const v1::Experiment& experiment : experiments)
    columns.AddRow(experiment.id(), absl::ToUnixMicros(FromProto(experiment.create_time())));
  Params params;
  columns.MoveInto(params);
  return database
      .Query(R"(
    UPDATE experiments SET create_micros = created
    FROM unnest($1::bigint[], $2::bigint[]) parsed (id, created) WHERE experiments.id = parsed.id)",
             params)
      .status();
}

// Splits a model's document, which the migration has put whole into `extra`, into its columns and
// versions. The versions keep holding the checkpoints that the model held.
absl::Status BackfillModel(Database& database, int64_t id) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query("SELECT workspace, name, extra FROM models WHERE id = $1", {id}));
  const std::string& json = rows.at(0).Text(2);
  ASSIGN_OR_RETURN(const std::set<std::string> held_ids,
                   ReadHeldCheckpoints(database, rows[0].Text(0), rows[0].Text(1)));
  HeldCheckpoints held;
  for (const std::string& name : CheckpointsNamedIn(Json::parse(json))) {
    const absl::StatusOr<v1::Checkpoint> checkpoint = ReadCheckpoint(database, name);
    if (absl::IsNotFound(checkpoint.status())) continue;
    RETURN_IF_ERROR(checkpoint.status());
    if (held_ids.contains(checkpoint->location().id())) held[name] = checkpoint->location().id();
  }

  Params params = {id};
  std::vector<std::string> assignments;
  for (const ColumnValue& column : ColumnsOfModel(json)) {
    params.push_back(column.value);
    assignments.push_back(absl::StrCat(column.name, " = $", params.size()));
  }
  RETURN_IF_ERROR(database
                      .Query(absl::StrCat("UPDATE models SET ", absl::StrJoin(assignments, ", "),
                                          " WHERE id = $1"),
                             params)
                      .status());
  return WriteVersions(database, id, json, held);
}

// Moves the values of `metrics`, which has a row for each, into chunks.
absl::Status BackfillMetrics(Database& database) {
  RETURN_IF_ERROR(database
                      .Query(R"(
      DECLARE old_metrics NO SCROLL CURSOR FOR
      SELECT job_id, attempt_id, report_offset, kind, step, unix_micros, name, value FROM metrics
      ORDER BY job_id, attempt_id, report_offset, kind, name)")
                      .status());
  // The first four cells of the line that is being gathered.
  std::tuple<int64_t, int64_t, int64_t, std::string> place;
  MetricLine line;
  for (bool more = true; more;) {
    ASSIGN_OR_RETURN(const Rows rows, database.Query("FETCH 100000 FROM old_metrics"));
    MetricBatch batch;
    const auto end_line = [&] {
      const auto& [job, attempt, offset, kind] = place;
      batch.Add(job, kind, attempt, std::exchange(line, {}));
    };
    for (const Row& row : rows) {
      if (auto next = std::tuple(row.Integer(0), row.Integer(1), row.Integer(2), row.Text(3));
          next != place) {
        end_line();
        place = std::move(next);
        line = {row.Integer(2), row.Integer(4), row.Integer(5)};
      }
      line.values.emplace_back(row.Text(6), row.Real(7));
    }
    more = !rows.empty();
    if (!more) end_line();
    RETURN_IF_ERROR(std::move(batch).Write(database).status());
  }
  RETURN_IF_ERROR(database.Query("CLOSE old_metrics").status());
  return database.Query("DROP TABLE metrics").status();
}

}  // namespace

absl::Status Backfill(Database& transaction, int64_t old_version) {
  if (old_version < 9) RETURN_IF_ERROR(BackfillMetrics(transaction));
  if (old_version > 0 && old_version < 11) RETURN_IF_ERROR(BackfillTrialKeys(transaction));
  if (old_version > 0 && old_version < 4) RETURN_IF_ERROR(BackfillExperiments(transaction));
  if (old_version == 0 || old_version >= 3) return absl::OkStatus();
  RETURN_IF_ERROR(BackfillJobs(transaction));
  ASSIGN_OR_RETURN(const Rows models, transaction.Query("SELECT id FROM models"));
  for (const Row& row : models) RETURN_IF_ERROR(BackfillModel(transaction, row.Integer(0)));
  return absl::OkStatus();
}

}  // namespace drover::store
