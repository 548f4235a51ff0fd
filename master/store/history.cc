#include "master/store/history.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/substitute.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <map>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/time.h"
#include "common/model/dependency.h"
#include "common/model/reference.h"
#include "master/searcher/searcher.h"

namespace drover::store {
namespace {

// Reads `columns`, which jobs and experiments must both have, for each reference that exists.
// The subqueries hide the arrays' lengths from the planner, which would otherwise plan anew each
// time.
template <typename References>
absl::StatusOr<std::map<Reference, Row>> ReadWork(Database& database, const char* columns,
                                                  const References& references) {
  std::vector<int64_t> jobs;
  std::vector<int64_t> experiments;
  for (const Reference work : references) (work.is_job() ? jobs : experiments).push_back(work.id);
  ASSIGN_OR_RETURN(Rows rows, database.Query(absl::Substitute(R"(
      SELECT $0, id, true FROM jobs WHERE id = ANY((SELECT $$1::bigint[])::bigint[])
      UNION ALL SELECT $0, id, false FROM experiments WHERE id = ANY((SELECT $$2::bigint[])::bigint[]))",
                                                              columns),
                                             {NumbersParam(jobs), NumbersParam(experiments)}));
  std::map<Reference, Row> found;
  for (Row& row : rows) {
    const int64_t id = row.Integer(row.size() - 2);
    const Reference reference =
        row.Boolean(row.size() - 1) ? Reference(JobId{id}) : ExperimentId{id};
    found[reference] = std::move(row);
  }
  return found;
}

// `sql` must select a record and its spec.
absl::Status ReadWithSpec(Database& database, const char* sql, Reference reference,
                          google::protobuf::MessageLite& record,
                          google::protobuf::MessageLite& spec) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(sql, {reference.id}));
  if (rows.empty()) return absl::NotFoundError("there is no " + reference.ToString());
  RETURN_IF_ERROR(rows[0].ParseInto(0, record));
  return rows[0].ParseInto(1, spec);
}

}  // namespace

absl::StatusOr<v1::ExperimentEdits> ParseEditedExperiment(const Row& row,
                                                          v1::Experiment& experiment) {
  v1::ExperimentEdits edits;
  RETURN_IF_ERROR(row.ParseInto(0, experiment));
  RETURN_IF_ERROR(row.ParseInto(1, edits));
  if (edits.has_name()) experiment.set_name(edits.name());
  if (edits.has_project()) experiment.set_project(edits.project());
  experiment.set_archived(edits.archived());
  for (const std::string label : nlohmann::json::parse(row.Text(2))) experiment.add_labels(label);
  return edits;
}

absl::StatusOr<v1::GetJobResponse> ReadJob(Database& database, JobId id) {
  v1::GetJobResponse response;
  RETURN_IF_ERROR(ReadWithSpec(
      database,
      "SELECT record, spec FROM jobs JOIN job_specs ON digest = spec_digest WHERE id = $1", id,
      *response.mutable_job(), *response.mutable_spec()));
  ASSIGN_OR_RETURN(std::vector<v1::Attempt> attempts, ReadAttempts(database, id, 0));
  for (v1::Attempt& attempt : attempts) *response.add_attempts() = std::move(attempt);
  return response;
}

absl::StatusOr<v1::GetExperimentResponse> ReadExperiment(Database& database, ExperimentId id) {
  ASSIGN_OR_RETURN(const Rows rows,
                   database.Query("SELECT record, edits, labels::text, spec FROM experiments "
                                  "JOIN experiment_specs USING (id) WHERE id = $1",
                                  {Raw(id)}));
  if (rows.empty()) return absl::NotFoundError("there is no " + Reference(id).ToString());
  v1::GetExperimentResponse response;
  v1::ExperimentSpec& spec = *response.mutable_spec();
  ASSIGN_OR_RETURN(const v1::ExperimentEdits edits,
                   ParseEditedExperiment(rows[0], *response.mutable_experiment()));
  RETURN_IF_ERROR(rows[0].ParseInto(3, spec));
  if (edits.has_project()) spec.set_project(edits.project());
  if (edits.has_description()) spec.set_description(edits.description());
  if (edits.has_labels()) *spec.mutable_trial()->mutable_labels() = edits.labels().all();
  if (edits.has_retention()) *spec.mutable_retention() = edits.retention();
  return response;
}

absl::StatusOr<std::vector<v1::Job>> ReadJobs(Database& database, const std::vector<int64_t>& ids) {
  return ParseRecords<v1::Job>(database.Query(
      "SELECT record FROM jobs WHERE id = ANY($1) ORDER BY id", {NumbersParam(ids)}));
}

absl::StatusOr<std::vector<v1::ObjectDetails>> ReadObjects(Database& database,
                                                           const std::vector<std::string>& keys) {
  std::vector<v1::Object> objects;
  v1::ListHistoryResponse history;
  RETURN_IF_ERROR(database.Transact([&](Database& snapshot) -> absl::Status {
    RETURN_IF_ERROR(snapshot.Query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").status());
    ASSIGN_OR_RETURN(objects,
                     ParseRecords<v1::Object>(snapshot.Query(
                         "SELECT record FROM objects WHERE key = ANY($1)", {TextsParam(keys)})));
    std::vector<int64_t> ids;
    for (const v1::Object& object : objects) {
      if (object.has_job()) ids.push_back(object.job().job_id());
    }
    if (ids.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(std::vector<v1::Job> jobs, ReadJobs(snapshot, ids));
    ASSIGN_OR_RETURN(history, AddDetails(snapshot, std::move(jobs), /*with_containers=*/true));
    return absl::OkStatus();
  }));
  std::map<int64_t, v1::GetJobResponse*> jobs;
  for (v1::GetJobResponse& job : *history.mutable_jobs()) jobs[job.job().id()] = &job;
  std::vector<v1::ObjectDetails> found;
  for (v1::Object& object : objects) {
    const auto job = jobs.find(object.job().job_id());
    if (object.has_job() && job == jobs.end()) continue;
    v1::ObjectDetails& details = found.emplace_back();
    if (object.has_job()) *details.mutable_job() = std::move(*job->second);
    *details.mutable_object() = std::move(object);
  }
  return found;
}

absl::StatusOr<std::vector<v1::Attempt>> ReadAttempts(Database& database, JobId job,
                                                      int64_t first) {
  return ParseRecords<v1::Attempt>(database.Query(
      "SELECT record FROM attempts WHERE job_id = $1 AND id >= $2 ORDER BY id", {Raw(job), first}));
}

absl::StatusOr<std::map<std::string, v1::JobSpec>> ReadSpecs(Database& database,
                                                             const std::vector<int64_t>& jobs) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
    SELECT digest, spec FROM job_specs
    WHERE digest IN (SELECT spec_digest FROM jobs WHERE id = ANY($1)))",
                                                   {NumbersParam(jobs)}));
  std::map<std::string, v1::JobSpec> specs;
  for (const Row& row : rows) RETURN_IF_ERROR(row.ParseInto(1, specs[row.Text(0)]));
  return specs;
}

absl::StatusOr<v1::ListHistoryResponse> AddDetails(Database& database, std::vector<v1::Job> jobs,
                                                   bool with_containers) {
  std::vector<int64_t> ids(jobs.size());
  std::ranges::transform(jobs, ids.begin(), &v1::Job::id);
  const Params params = {NumbersParam(ids)};
  ASSIGN_OR_RETURN(auto specs, ReadSpecs(database, ids));
  for (auto& [digest, spec] : specs) {
    if (with_containers) break;
    if (spec.has_origin()) spec.mutable_origin()->clear_manifest_json();
    if (spec.has_provenance()) spec.mutable_provenance()->clear_diff();
    spec.clear_setup();
    for (v1::Role& role : *spec.mutable_roles()) {
      role.clear_container();
      role.clear_pod();
    }
  }
  ASSIGN_OR_RETURN(
      std::vector<v1::Attempt> attempts,
      ParseRecords<v1::Attempt>(database.Query(
          "SELECT record FROM attempts WHERE job_id = ANY($1) ORDER BY job_id, id", params)));

  v1::ListHistoryResponse response;
  auto attempt = attempts.begin();
  for (v1::Job& job : jobs) {
    v1::GetJobResponse& entry = *response.add_jobs();
    for (; attempt != attempts.end() && attempt->job_id() == job.id(); ++attempt) {
      *entry.add_attempts() = std::move(*attempt);
    }
    *entry.mutable_spec() = specs[job.spec_digest()];
    *entry.mutable_job() = std::move(job);
  }
  return response;
}

absl::StatusOr<std::optional<core::StoredAttempt>> ReadStoredAttempt(Database& database,
                                                                     AttemptId id) {
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT attempts.record, jobs.record, spec FROM attempts JOIN jobs ON jobs.id = job_id
      JOIN job_specs ON digest = spec_digest WHERE attempts.id = $1)",
                                                   {Raw(id)}));
  if (rows.empty()) return std::nullopt;
  core::StoredAttempt stored;
  RETURN_IF_ERROR(rows[0].ParseInto(0, stored.attempt));
  RETURN_IF_ERROR(rows[0].ParseInto(1, stored.job));
  RETURN_IF_ERROR(rows[0].ParseInto(2, stored.spec));
  return stored;
}

absl::StatusOr<PhaseAndReason> ReadPhase(Database& database, Reference reference) {
  if (!reference.is_job()) {
    ASSIGN_OR_RETURN(const v1::GetExperimentResponse found,
                     ReadExperiment(database, ExperimentId{reference.id}));
    return PhaseAndReason{found.experiment().phase(), found.experiment().reason()};
  }
  ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, ReadJobs(database, {reference.id}));
  if (jobs.empty()) return absl::NotFoundError("there is no " + reference.ToString());
  return PhaseAndReason{jobs[0].phase(), jobs[0].reason()};
}

absl::StatusOr<std::map<Reference, v1::Phase>> ReadPhases(Database& database,
                                                          const std::set<Reference>& references) {
  std::map<Reference, v1::Phase> found;
  if (references.empty()) return found;
  ASSIGN_OR_RETURN(const auto rows, ReadWork(database, "phase", references));
  for (const auto& [reference, row] : rows) {
    if (!v1::Phase_Parse("PHASE_" + absl::AsciiStrToUpper(row.Text(0)), &found[reference]))
      return absl::DataLossError("database: the phase of " + reference.ToString() + " is damaged");
  }
  return found;
}

absl::StatusOr<std::map<Reference, Ownership>> ReadOwnership(
    Database& database, const std::vector<Reference>& references) {
  ASSIGN_OR_RETURN(const auto rows, ReadWork(database, "owner, workspace", references));
  std::map<Reference, Ownership> found;
  for (const auto& [reference, row] : rows) found[reference] = {row.Text(0), row.Text(1)};
  return found;
}

absl::StatusOr<std::optional<JobId>> JobOfLiveAttempt(Database& database, AttemptId attempt) {
  ASSIGN_OR_RETURN(
      const Rows rows,
      database.Query("SELECT job_id FROM attempts WHERE id = $1 AND live", {Raw(attempt)}));
  return rows.empty() ? std::nullopt : std::optional(JobId{rows[0].Integer(0)});
}

absl::StatusOr<Receipts> ReadReceipts(Database& database, const std::vector<core::NamePair>& keys) {
  Receipts receipts;
  if (keys.empty()) return receipts;
  Columns<2> columns;
  for (const auto& [owner, key] : keys) columns.AddRow(owner, key);
  Params params;
  columns.MoveInto(params);
  // The LIMIT forces a plan with one index lookup for each key, whatever the table's size. The
  // subqueries hide the arrays, as in ReadWork.
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
      SELECT given.*, record FROM unnest((SELECT $1::text[]), (SELECT $2::text[])) given (owner, key),
        LATERAL (SELECT record FROM receipts WHERE owner = given.owner AND key = given.key LIMIT 1) found)",
                                                   params));
  for (const Row& row : rows)
    RETURN_IF_ERROR(row.ParseInto(2, receipts[{row.Text(0), row.Text(1)}]));
  return receipts;
}

absl::StatusOr<JobId> ChooseJob(Database& database, const std::string& text) {
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
  if (reference.is_job()) return JobId{reference.id};
  const ExperimentId id{reference.id};
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, ReadExperiment(database, id));
  if (found.experiment().has_best_value()) return JobId{found.experiment().best_job_id()};
  ASSIGN_OR_RETURN(const std::vector<v1::Job> trials, ListTrials(database, id, {.limit = 2}));
  if (trials.size() == 1) return JobId{trials[0].id()};
  return absl::NotFoundError(
      absl::StrCat(text, " has no best trial; see drover list trials ", text));
}

absl::StatusOr<std::map<JobId, core::ArrayOutcome>> ReadArrayOutcomes(
    Database& database, const std::vector<int64_t>& arrays) {
  std::map<JobId, core::ArrayOutcome> outcomes;
  if (arrays.empty()) return outcomes;
  ASSIGN_OR_RETURN(const Rows rows, database.Query(R"(
    SELECT array_id, bool_or(phase NOT IN ('completed', 'failed', 'canceled')),
      bool_or(phase = 'failed'), bool_or(phase = 'canceled')
    FROM jobs WHERE array_id > 0 AND array_id = ANY($1) GROUP BY 1)",
                                                   {NumbersParam(arrays)}));
  for (const Row& row : rows)
    outcomes[JobId{row.Integer(0)}] = {row.Boolean(1), row.Boolean(2), row.Boolean(3)};
  return outcomes;
}

absl::StatusOr<JobId> ChooseInput(Database& database, const v1::Input& input,
                                  const v1::GetJobResponse& consumer) {
  ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(input.reference()));
  ASSIGN_OR_RETURN(JobId chosen, ChooseJob(database, input.reference()));
  if (reference.is_job()) return chosen;
  const ExperimentId id{reference.id};
  ASSIGN_OR_RETURN(const v1::GetExperimentResponse found, ReadExperiment(database, id));
  const absl::Time start = FromProto(consumer.attempts(0).create_time());
  if (found.experiment().has_end_time() && FromProto(found.experiment().end_time()) <= start)
    return chosen;
  // It has been continued since.

  double best = INFINITY;
  ASSIGN_OR_RETURN(const std::vector<v1::Job> trials,
                   ListTrials(database, id, {.limit = limits::kArraySize}));
  for (const v1::Job& job : trials) {
    if (!job.has_end_time() || FromProto(job.end_time()) > start || !job.trial().has_best_value())
      continue;
    if (const double loss = searcher::Loss(found.spec().searcher(), job.trial().best_value());
        loss < best) {
      best = loss;
      chosen = JobId{job.id()};
    }
  }
  return chosen;
}

}  // namespace drover::store
