#include "master/importer/experiments.h"

#include "common/base/digest.h"
#include "common/os/archive.h"
#include "master/importer/checkpoints.h"

namespace drover::importer {
namespace {

// A transaction takes up to 100 experiments, and no further one once it has 1,000 trials.
constexpr char kNextExperiments[] = R"(
  SELECT id, state, config, start_time, coalesce(end_time, start_time) end_time, archived, owner_id,
    progress, notes, project_id, unmanaged, external_experiment_id, trials,
    (SELECT workspace_id FROM projects WHERE projects.id = project_id) workspace_id,
    (SELECT hparams FROM runs WHERE experiment_id = experiments.id AND trials = 1 LIMIT 1) hparams,
    (SELECT content #> '{searcher_state,search_method_state,trial_table}' FROM experiment_snapshots
     WHERE experiment_id = experiments.id LIMIT 1) brackets
  FROM (SELECT id, trials, sum(trials) OVER (ORDER BY id) - trials earlier FROM (
    SELECT id, (SELECT count(*) FROM runs WHERE experiment_id = experiments.id) trials
    FROM experiments WHERE id > $1::bigint AND state::text <> 'DELETING' ORDER BY id LIMIT 100) next) summed
  JOIN experiments USING (id) WHERE earlier < 1000 ORDER BY id)";

v1::Experiment RecordOf(const Json& row, const StoredExperiment& stored,
                        const v1::ExperimentSpec& spec) {
  v1::Experiment record;
  record.set_id(row.at("id"));
  record.set_name(spec.trial().name());
  record.set_owner(stored.owner);
  record.set_workspace(stored.workspace);
  record.set_project(stored.project);
  record.set_pool(spec.trial().pool());
  record.set_queue(spec.trial().queue());
  record.set_priority(spec.trial().priority());
  record.set_weight(spec.trial().weight());
  record.set_position(static_cast<double>(record.id()));
  record.set_searcher(ValueAt(stored.config, "/searcher/name", spec.searcher().name()));
  record.set_metric(spec.searcher().metric());
  record.set_revision(1);
  *record.mutable_create_time() = TimeIn(row, "start_time");
  return record;
}

}  // namespace

absl::StatusOr<std::string> ExperimentImporter::ImportContext(const Json& row,
                                                              const std::string& owner) {
  const int64_t id = row.at("id");
  ASSIGN_OR_RETURN(const store::Rows found,
                   source_.Query("SELECT model_definition FROM experiments WHERE id = $1", {id}));
  const std::string& archive = found.at(0).Text(0);
  if (archive.empty()) return "";
  if (PhaseOf(row.at("state")) == v1::PHASE_PAUSED) {
    if (const absl::Status usable = CheckArchive(archive, ContextLimits()); !usable.ok())
      report_.Add(Reference(ExperimentId{id}).ToString(),
                  "agents will refuse its model definition: " + MessageOf(usable));
  }
  const std::string digest = Sha256(archive);
  RETURN_IF_ERROR(writer_.WriteContext(digest, archive, owner));
  return digest;
}

void ExperimentImporter::SetPhase(const Json& row, const Translation& translation,
                                  v1::Experiment& record) {
  const std::string subject = Reference(ExperimentId{record.id()}).ToString();
  record.set_phase(PhaseOf(row.at("state")));
  const bool unfinished = !IsFinished(record.phase());
  if (unfinished) record.set_reason("it was unfinished when it was imported from Determined");
  if (!translation.refusal.empty()) {
    report_.Add(subject,
                absl::StrCat(unfinished ? "it arrives canceled, since it cannot run"
                                        : "its history is brought, but it cannot run again",
                             ": ", translation.refusal));
    if (unfinished) {
      record.set_phase(v1::PHASE_CANCELED);
      absl::StrAppend(record.mutable_reason(), ", and cannot run: ", translation.refusal);
    }
  } else if (unfinished && translation.spec.trial().unmanaged()) {
    // A client reopens a finished run by itself, but not a paused one.
    record.set_phase(v1::PHASE_CANCELED);
    report_.Add(subject,
                "it is unmanaged, so it arrives canceled until its client starts it again");
  } else if (unfinished) {
    report_.Count("paused experiment");
    for (const std::string& warning : translation.warnings) report_.Add(subject, warning);
  }
  if (!IsFinished(record.phase())) return;
  *record.mutable_end_time() = TimeIn(row, "end_time");
  report_.Count("finished experiment");
}

absl::StatusOr<Experiment> ExperimentImporter::ExperimentOf(const Json& row) {
  StoredExperiment stored = {.config = ValueAt(row, "/config", Json::object()),
                             .owner = NameIn(names_.users, row, "owner_id"),
                             .workspace = NameIn(names_.workspaces, row, "workspace_id"),
                             .project = NameIn(names_.projects, row, "project_id"),
                             .unmanaged = row.value("unmanaged", false),
                             .trials = row.at("trials")};
  ASSIGN_OR_RETURN(stored.context_digest, ImportContext(row, stored.owner));
  ASSIGN_OR_RETURN(Translation translation, translator_.Translate(stored));
  v1::ExperimentSpec& spec = translation.spec;
  RETURN_IF_ERROR(AddWarmStart(source_, locator_, row.at("id"), stored.config, spec, report_));
  if (spec.searcher().name() == "single" && stored.trials == 1)
    FixHyperparameters(ValueAt(row, "/hparams", Json::object()), spec);
  SearchReplay search(spec, stored.trials);
  v1::Experiment record = RecordOf(row, stored, spec);
  SetPhase(row, translation, record);
  record.set_trials_planned(record.phase() == v1::PHASE_COMPLETED ? stored.trials
                                                                  : search.planned());
  const bool shows_progress = search.planned() == 1 && record.phase() != v1::PHASE_COMPLETED;
  return Experiment{.record = std::move(record),
                    .spec = std::make_shared<const v1::ExperimentSpec>(spec),
                    .trial_spec_digest = DigestOf(spec.trial()),
                    .search = std::move(search),
                    .config = std::move(stored.config),
                    .brackets = ValueAt(row, "/brackets", Json::object()),
                    .progress = shows_progress ? row.value("progress", Json()) : Json()};
}

absl::Status ExperimentImporter::Write(const std::vector<Json>& rows,
                                       const Experiments& experiments) {
  core::Records records;
  store::ImportWriter::Notes notes;
  for (const Json& row : rows) {
    const Experiment& experiment = experiments.at(row.at("id"));
    const v1::Experiment& record = experiment.record;
    records.experiments[ExperimentId{record.id()}] = record;
    records.experiment_specs[ExperimentId{record.id()}] = experiment.spec;
    records.job_specs[experiment.trial_spec_digest] = {experiment.spec, &experiment.spec->trial()};
    for (const auto& [key, column] :
         {std::pair(kNotesNote, "notes"), {kExternalIdNote, "external_experiment_id"}}) {
      if (!row.value(column, "").empty())
        notes.AddRow(experiment.reference(), std::string(key), row[column].dump(), record.owner());
    }
    // This is how a client finds its experiment again by its own identifier.
    if (const std::string external = row.value("external_experiment_id", ""); !external.empty())
      records.receipts[{record.owner(), "determined/" + Sha256(external)}].add_references(
          experiment.reference());
  }
  RETURN_IF_ERROR(writer_.WriteRecords(records));
  for (const Json& row : rows) {
    if (row.value("archived", false))
      RETURN_IF_ERROR(writer_.WriteArchived(ExperimentId{row.at("id").get<int64_t>()}));
  }
  return writer_.WriteNotes(std::move(notes));
}

absl::StatusOr<bool> ExperimentImporter::ImportNext(int64_t& last) {
  ASSIGN_OR_RETURN(const std::vector<Json> rows, source_.Objects(kNextExperiments, {last}));
  if (rows.empty()) return false;
  Experiments experiments;
  for (const Json& row : rows) {
    ASSIGN_OR_RETURN(Experiment experiment, ExperimentOf(row));
    experiments.emplace(row.at("id").get<int64_t>(), std::move(experiment));
  }
  RETURN_IF_ERROR(trials_.Import(experiments));
  RETURN_IF_ERROR(Write(rows, experiments));
  last = experiments.rbegin()->first;
  return true;
}

}  // namespace drover::importer
