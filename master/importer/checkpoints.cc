#include "master/importer/checkpoints.h"

#include "common/base/limits.h"
#include "common/base/text.h"
#include "master/importer/specs.h"

namespace drover::importer {
namespace {

constexpr char kCheckpoints[] = R"(
  SELECT run_id, uuid, report_time, state, resources, metadata, size, storage_id
  FROM run_checkpoints JOIN checkpoints_v2 ON uuid = checkpoint_id
  WHERE run_id = ANY($1::integer[]) ORDER BY run_id, report_time, id)";

// The checkpoint that the experiment's trials were given or, before it has any, that its config
// names.
constexpr char kWarmStart[] = R"(
  SELECT uuid, metadata, storage_id, config,
    owner_id = (SELECT owner_id FROM experiments WHERE id = $1) same_owner
  FROM checkpoints_v2 saved JOIN run_checkpoints ON checkpoint_id = uuid
    JOIN runs ON runs.id = run_id JOIN experiments ON experiments.id = experiment_id
  WHERE saved.state::text = 'COMPLETED' AND saved.id = coalesce(
    (SELECT max(warm_start_checkpoint_id) FROM runs WHERE experiment_id = $1),
    (SELECT id FROM run_checkpoints JOIN checkpoints_v2 ON uuid = checkpoint_id
     WHERE run_id = $2::bigint AND state::text = 'COMPLETED'
     ORDER BY metadata -> 'steps_completed' DESC NULLS LAST, id DESC LIMIT 1),
    (SELECT id FROM checkpoints_v2 WHERE uuid = $3::uuid)))";

constexpr size_t kCheckpointsPerWrite = 5000;

// Storage that does not trust root is read as the user whom the trials run as.
void SetUser(const v1::ExperimentSpec& spec, v1::CheckpointLocation& location) {
  if (const v1::Container& container = spec.trial().roles(0).container(); container.has_user())
    *location.mutable_user() = container.user();
}

std::string NoteOf(const Json& row) {
  Json resources = ValueAt(row, "/resources", Json::object());
  // Determined's API gives 64-bit numbers as strings.
  for (Json& size : resources) {
    if (size.is_number()) size = size.dump();
  }
  return Json{{"metadata", ValueAt(row, "/metadata", Json::object())}, {"resources", resources}}
      .dump();
}

class CheckpointCopier {
 public:
  CheckpointCopier(const StorageLocator& locator, Trials& trials, store::ImportWriter& writer,
                   Report& report)
      : locator_(locator), trials_(trials), writer_(writer), report_(report) {}

  absl::Status Add(const Json& row) {
    Trial& trial = trials_.at(row.at("run_id"));
    ASSIGN_OR_RETURN(v1::Checkpoint checkpoint, CheckpointOf(row, trial));
    const std::string id = checkpoint.location().id();
    const std::string state = row.at("state");
    if (state == "DELETED") deleted_.push_back(id);
    if (state == "PARTIALLY_DELETED") checkpoint.set_pruned(true);
    if (state == "ACTIVE" || state == "ERROR")
      checkpoint.set_state(v1::CHECKPOINT_STATE_INCOMPLETE);
    if (state == "COMPLETED" &&
        checkpoint.location().step() >= trial.job.latest_checkpoint().step())
      *trial.job.mutable_latest_checkpoint() = checkpoint.location();
    notes_.AddRow(Reference(JobId{trial.job.id()}).ToString(), kCheckpointNotePrefix + id,
                  NoteOf(row), trial.job.owner());
    ids_.push_back(id);
    records_.checkpoints[id] = std::move(checkpoint);
    return ids_.size() >= kCheckpointsPerWrite || notes_.bytes() >= kBytesPerWrite
               ? Flush()
               : absl::OkStatus();
  }

  absl::Status Flush() {
    report_.Count("checkpoint", std::ssize(ids_));
    RETURN_IF_ERROR(writer_.WriteRecords(std::exchange(records_, {})));
    RETURN_IF_ERROR(
        writer_.WriteCheckpointStates(std::exchange(ids_, {}), std::exchange(deleted_, {})));
    return writer_.WriteNotes(std::exchange(notes_, {}));
  }

 private:
  absl::StatusOr<v1::Checkpoint> CheckpointOf(const Json& row, const Trial& trial) {
    const Experiment& experiment = *trial.experiment;
    const bool unmanaged = experiment.spec->trial().unmanaged();
    v1::CheckpointStorage storage;
    if (!unmanaged) {
      ASSIGN_OR_RETURN(storage,
                       locator_.Locate(experiment.config, row.value("storage_id", int64_t{0})));
    }
    v1::Checkpoint checkpoint;
    *checkpoint.mutable_location() = LocationIn(storage, row);
    SetUser(*experiment.spec, *checkpoint.mutable_location());
    checkpoint.set_job_id(trial.job.id());
    checkpoint.set_experiment_id(experiment.record.id());
    checkpoint.set_attempt_id(trial.attempt.id());
    checkpoint.set_report_offset(ValidationOffset(checkpoint.location().step()));
    *checkpoint.mutable_report_time() = TimeIn(row, "report_time");
    checkpoint.set_bytes(row.value("size", int64_t{0}));
    // Without an agent, the cluster neither serves nor deletes its files.
    if (storage.has_bucket() || !storage.host_path().empty()) {
      checkpoint.set_agent(kImportedAgent);
    } else if (!unmanaged) {
      report_.Add(
          experiment.reference(),
          "its checkpoints are listed, but are in no folder or bucket that agents can reach");
    }
    return checkpoint;
  }

  const StorageLocator& locator_;
  Trials& trials_;
  store::ImportWriter& writer_;
  Report& report_;
  // These four are what has yet to be written.
  core::Records records_;
  store::ImportWriter::Notes notes_;
  std::vector<std::string> ids_;
  std::vector<std::string> deleted_;
};

}  // namespace

absl::Status ImportCheckpoints(Source& source, const StorageLocator& locator, Trials& trials,
                               store::ImportWriter& writer, Report& report) {
  CheckpointCopier copier(locator, trials, writer, report);
  RETURN_IF_ERROR(source.ForEachObject(kCheckpoints, {store::NumbersParam(NumbersOf(trials))},
                                       [&](const Json& row) { return copier.Add(row); }));
  return copier.Flush();
}

absl::Status AddWarmStart(Source& source, const StorageLocator& locator, int64_t experiment,
                          const Json& config, v1::ExperimentSpec& spec, Report& report) {
  const auto trial = ValueAt<int64_t>(config, "/searcher/source_trial_id", 0);
  const auto uuid = ValueAt<std::string>(config, "/searcher/source_checkpoint_uuid", "");
  if (trial == 0 && uuid.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::vector<Json> rows,
      source.Objects(kWarmStart, {experiment, trial,
                                  IsUuid(uuid) ? store::Param(uuid) : store::Param(std::nullopt)}));
  if (rows.empty()) {
    report.Add(Reference(ExperimentId{experiment}).ToString(),
               "the checkpoint that it started from is gone, so any new trial starts without one");
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::CheckpointStorage storage,
                   locator.Locate(rows[0].at("config"), rows[0].value("storage_id", int64_t{0})));
  *spec.mutable_warm_start() = LocationIn(storage, rows[0]);
  SetUser(spec, *spec.mutable_warm_start());
  spec.set_holds_warm_start(rows[0].at("same_owner"));
  return absl::OkStatus();
}

}  // namespace drover::importer
