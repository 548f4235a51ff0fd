#include "master/importer/trials.h"

#include <cmath>

#include "master/core/experiments/experiments.h"
#include "master/importer/checkpoints.h"
#include "master/importer/logs.h"
#include "master/importer/metrics.h"
#include "master/importer/specs.h"

namespace drover::importer {
namespace {

constexpr char kPages[] = R"(
  SELECT array_agg(id ORDER BY id)::text FROM (
    SELECT id, (row_number() OVER (ORDER BY id) - 1) / 500 page
    FROM runs WHERE experiment_id = ANY($1::integer[])) numbered GROUP BY page ORDER BY page)";

constexpr char kTrials[] = R"(
  SELECT id, experiment_id, state, start_time, coalesce(end_time, last_activity, start_time) end_time,
    hparams, restart_id, restarts, external_run_id, log_retention_days, log_policy_matched,
    request_id, seed, metadata
  FROM runs LEFT JOIN trials_v2 ON trials_v2.run_id = id
    LEFT JOIN runs_metadata ON runs_metadata.run_id = id
  WHERE id = ANY($1::integer[]) ORDER BY id)";

void SetPhase(const Json& row, const v1::Experiment& experiment, v1::Job& job) {
  job.set_phase(PhaseOf(row.at("state")));
  if (job.phase() == v1::PHASE_PAUSED) {
    job.set_reason(experiment.reason());
    if (IsFinished(experiment.phase())) job.set_phase(v1::PHASE_CANCELED);
  }
  v1::Task& task = *job.mutable_tasks(0);
  if (!IsFinished(job.phase())) return;
  *job.mutable_end_time() = TimeIn(row, "end_time");
  task.set_state(job.phase() == v1::PHASE_FAILED ? v1::TASK_STATE_FAILED : v1::TASK_STATE_STOPPED);
  if (job.phase() == v1::PHASE_FAILED) job.set_reason("it failed in Determined");
  if (job.phase() != v1::PHASE_COMPLETED) return;
  job.set_exit_code(0);
  task.set_state(v1::TASK_STATE_SUCCEEDED);
  task.set_succeeded(true);
}

v1::Attempt AttemptOf(const Json& row, const v1::Job& job, const v1::JobSpec& spec) {
  v1::Attempt attempt;
  attempt.set_id(job.tasks(0).attempt_id());
  attempt.set_number(job.tasks(0).attempts());
  attempt.set_job_id(job.id());
  attempt.set_role(spec.roles(0).name());
  attempt.set_agent(kImportedAgent);
  attempt.set_owner(job.owner());
  attempt.set_pool(job.pool());
  attempt.set_queue(job.queue());
  *attempt.mutable_create_time() = *attempt.mutable_start_time() = job.create_time();
  *attempt.mutable_end_time() = TimeIn(row, "end_time");
  v1::Exit& exit = *attempt.mutable_exit();
  const bool failed = job.phase() == v1::PHASE_FAILED;
  exit.set_reason(failed || job.phase() == v1::PHASE_COMPLETED ? v1::EXIT_REASON_EXITED
                                                               : v1::EXIT_REASON_STOPPED);
  exit.set_code(failed ? 1 : 0);
  exit.set_message("it ran in Determined");
  return attempt;
}

void AddNotes(const Json& row, const Trial& trial, store::ImportWriter::Notes& notes) {
  const auto add = [&](const std::string& key, const Json& value) {
    if (!value.empty())
      notes.AddRow(Reference(JobId{trial.job.id()}).ToString(), key, value.dump(),
                   trial.job.owner());
  };
  add(kMetadataNote, row.value("metadata", Json()));
  add(kExternalIdNote, row.value("external_run_id", Json()));
  add(kProgressNote, trial.experiment->progress);
}

// Does to the records what the core and its searcher do when a trial has finished.
void CountOutcome(Trial& trial) {
  v1::Trial& record = *trial.job.mutable_trial();
  const bool has_rungs_left = record.rung_values_size() < std::ssize(trial.rungs);
  if (trial.job.phase() == v1::PHASE_COMPLETED)
    record.set_stopped_early(has_rungs_left && record.rung_values_size() > 0);
  if (trial.job.phase() == v1::PHASE_FAILED) {
    record.clear_last_value();
    if (has_rungs_left) record.add_rung_values(NAN);
  }
  v1::Experiment& experiment = trial.experiment->record;
  experiment.set_trials_created(experiment.trials_created() + 1);
  core::CountTrialOutcome(experiment, trial.job, 1);
}

}  // namespace

Trial TrialImporter::TrialOf(const Json& row, Experiment& experiment) {
  Trial trial = {&experiment};
  v1::Job& job = trial.job;
  const v1::Experiment& parent = experiment.record;
  job.set_id(row.at("id"));
  job.set_name(parent.name());
  job.set_owner(parent.owner());
  job.set_workspace(parent.workspace());
  job.set_pool(parent.pool());
  job.set_queue(parent.queue());
  job.set_priority(parent.priority());
  job.set_weight(parent.weight());
  job.set_position(static_cast<double>(job.id()));
  job.set_spec_digest(experiment.trial_spec_digest);
  job.set_revision(1);
  job.set_seed(row.value("seed", uint32_t{0}));
  job.set_restarts(row.value("restarts", 0));
  *job.mutable_create_time() = *job.mutable_start_time() = TimeIn(row, "start_time");
  if (row.contains("log_policy_matched"))
    job.mutable_troubles()->add_matches(row["log_policy_matched"].get<std::string>());
  v1::Task& task = *job.add_tasks();
  task.set_attempts(std::max(row.value("restart_id", 0), 1));
  task.set_attempt_id(attempt_base_ + job.id());
  SetPhase(row, parent, job);
  trial.attempt = AttemptOf(row, job, experiment.spec->trial());

  v1::Trial& record = *job.mutable_trial();
  const Json hparams = ValueAt(row, "/hparams", Json::object());
  record.set_experiment_id(parent.id());
  record.set_hparams_json(hparams.dump());
  record.set_key(row.value("external_run_id", ""));
  const auto bracket = experiment.brackets.find(row.value("request_id", ""));
  trial.rungs = experiment.search.Place(
      bracket != experiment.brackets.end() ? std::optional(bracket->get<size_t>()) : std::nullopt,
      record);
  if (!IsFinished(parent.phase()) && !experiment.search.IsExpected(hparams))
    report_.Add(experiment.reference(),
                "its trials are not the points with which its grid begins, so resuming it may "
                "repeat some points and miss others");
  return trial;
}

absl::Status TrialImporter::WriteRecords(const Trials& trials) {
  core::Records records;
  for (const auto& [number, trial] : trials) {
    records.jobs[JobId{number}] = trial.job;
    records.attempts[AttemptId{trial.attempt.id()}] = trial.attempt;
  }
  return writer_.WriteRecords(records);
}

absl::Status TrialImporter::ImportPage(const std::string& numbers, Experiments& experiments) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source_.Objects(kTrials, {numbers}));
  Trials trials;
  store::ImportWriter::Notes notes;
  for (const Json& row : rows)
    AddNotes(row, trials[row.at("id")] = TrialOf(row, experiments.at(row.at("experiment_id"))),
             notes);
  RETURN_IF_ERROR(writer_.WriteNotes(std::move(notes)));

  // Logs and checkpoints need the records, and complete them.
  RETURN_IF_ERROR(WriteRecords(trials));
  RETURN_IF_ERROR(ImportMetrics(source_, trials, writer_, report_));
  RETURN_IF_ERROR(ImportLogs(source_, trials, writer_, logs_, report_));
  RETURN_IF_ERROR(ImportCheckpoints(source_, locator_, trials, writer_, report_));
  for (auto& [number, trial] : trials) CountOutcome(trial);
  RETURN_IF_ERROR(WriteRecords(trials));

  for (const Json& row : rows) {
    if (!row.contains("log_retention_days")) continue;
    const int64_t days = row["log_retention_days"];
    const Trial& trial = trials.at(row.at("id"));
    if (const v1::JobSpec& spec = trial.experiment->spec->trial();
        !spec.has_log_retention_days() || spec.log_retention_days() != days)
      RETURN_IF_ERROR(writer_.WriteLogRetention(JobId{trial.job.id()}, days));
  }
  report_.Count("trial", std::ssize(trials));
  return absl::OkStatus();
}

absl::Status TrialImporter::Import(Experiments& experiments) {
  ASSIGN_OR_RETURN(const store::Rows pages,
                   source_.Query(kPages, {store::NumbersParam(NumbersOf(experiments))}));
  for (const store::Row& page : pages) RETURN_IF_ERROR(ImportPage(page.Text(0), experiments));
  return absl::OkStatus();
}

}  // namespace drover::importer
