#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>

#include <cmath>

#include "common/model/object_key.h"
#include "master/api/determined/exchange.h"
#include "master/formats/experiment.h"

// Translates between Drover's names and records and Determined's.
namespace drover::determined {

inline constexpr char kUncategorized[] = "Uncategorized";
inline constexpr int64_t kUncategorizedId = 1;

// The keys of a job's notes.
inline constexpr char kProgressNote[] = "determined/progress";
inline constexpr char kRunnerNote[] = "determined/runner";
inline constexpr char kMetadataNote[] = "determined/metadata";
inline constexpr char kCommandNote[] = "determined/command";
// The keys of an experiment's notes.
inline constexpr char kWarningsNote[] = "determined/warnings";
inline constexpr char kNotesNote[] = "determined/notes";
inline constexpr char kParentNote[] = "determined/parent";
// The key of a note of an unmanaged experiment or trial.
inline constexpr char kExternalIdNote[] = "determined/external_id";
// The key of the note in which an unmanaged trial says where it stores checkpoints.
inline std::string StorageNote(const Json& id) { return "determined/storage/" + id.dump(); }
// Returns a positive number that is the same for all that is in one storage.
int64_t StorageIdOf(absl::string_view storage);
inline std::string CheckpointNote(const std::string& uuid) {
  return "determined/checkpoint/" + uuid;
}

inline std::string ToDeterminedWorkspace(const std::string& name) {
  return name == kDefaultWorkspace ? kUncategorized : name;
}
inline std::string FromDeterminedWorkspace(const std::string& name) {
  return name == kUncategorized ? kDefaultWorkspace : name;
}

inline std::string JobRef(int64_t id) { return absl::StrCat("job/", id); }
inline std::string ExperimentRef(int64_t id) { return absl::StrCat("experiment/", id); }

// Returns a job's task identifier. Clients require a UUID, and let users type a prefix of it.
// determined.sh builds the same identifier.
inline std::string TaskId(int64_t job) {
  return absl::StrFormat("%08d-0000-4000-8000-%012d", job % 100'000'000, job);
}
// Returns the job of a task identifier, or of an allocation identifier, which is a task's with
// ".NUMBER" added.
inline int64_t JobOfTask(const std::string& task) {
  int64_t job = 0;
  if (task.size() < 36 || !absl::SimpleAtoi(task.substr(24, 12), &job))
    ThrowNotFound("task " + Quote(task));
  return job;
}

inline Json TimeOf(const google::protobuf::Timestamp& time) {
  if (time.seconds() == 0) return nullptr;
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", FromProto(time), absl::UTCTimeZone());
}

inline Json JsonNumber(double value) {
  return std::isfinite(value) ? Json(value)
                              : Json(std::isnan(value) ? "NaN"
                                     : value > 0       ? "Infinity"
                                                       : "-Infinity");
}

// Returns Determined's state for the phase of an experiment or a trial.
inline const char* StateOf(v1::Phase phase) {
  static const std::map<v1::Phase, const char*> kStates = {
      {v1::PHASE_RUNNING, "STATE_RUNNING"},     {v1::PHASE_PAUSING, "STATE_PAUSED"},
      {v1::PHASE_PAUSED, "STATE_PAUSED"},       {v1::PHASE_COMPLETING, "STATE_STOPPING_COMPLETED"},
      {v1::PHASE_COMPLETED, "STATE_COMPLETED"}, {v1::PHASE_FAILING, "STATE_STOPPING_ERROR"},
      {v1::PHASE_FAILED, "STATE_ERROR"},        {v1::PHASE_CANCELING, "STATE_STOPPING_CANCELED"},
      {v1::PHASE_CANCELED, "STATE_CANCELED"}};
  return kStates.contains(phase) ? kStates.at(phase) : "STATE_QUEUED";
}
inline bool MatchesState(const Exchange& x, v1::Phase phase) {
  const std::string state = StateOf(phase);
  return x.MatchesFilter("states", state) ||
         ((state == "STATE_QUEUED" || state == "STATE_RUNNING") &&
          x.MatchesFilter("states", "STATE_ACTIVE"));
}

// Returns the unfinished phases, for a listing's filter.
inline Json LivePhases() {
  Json phases;
  for (int phase = v1::PHASE_QUEUED; phase <= v1::Phase_MAX; ++phase) {
    if (!IsFinished(static_cast<v1::Phase>(phase))) phases.push_back(phase);
  }
  return phases;
}

template <typename Items>
Json ListOf(const Items& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(item);
  return list;
}

inline std::string EnumName(const char* prefix, const std::string& word) {
  return prefix + absl::AsciiStrToUpper(word);
}

// Discards a call's response, and returns the empty object that Determined answers a change with.
inline Json EmptyResponse(const google::protobuf::Message& /*response*/) { return Json::object(); }

// Returns a handler that applies `action` to the job or experiment that the path names.
inline std::function<Json(Exchange&)> ControlHandler(std::string (*reference)(int64_t),
                                                     const char* action) {
  return [=](Exchange& x) {
    return EmptyResponse(
        x.Call<v1::ControlRequest>({{"reference", reference(x.PathId())}, {"action", action}}));
  };
}

// Each of these is defined in the file named after its subject.
Json UserJson(const v1::User& user);
v1::Group GroupWithId(Exchange& x, int64_t id);
std::pair<v1::Workspace, v1::Project> ProjectWithId(Exchange& x, int64_t id);
// Returns the experiment's project. Its identifier is that of "Uncategorized" if there is none.
v1::Project ProjectOf(Exchange& x, const v1::Experiment& experiment);
// Whether the experiment's project or workspace is archived.
bool IsParentArchived(Exchange& x, const v1::Experiment& experiment);
Json ProjectNotes(Exchange& x, const v1::Workspace& workspace, const v1::Project& project);
// Returns the fields that workspaces and projects share.
template <typename Record>
Json OwnedRecordJson(Exchange& x, const Record& record) {
  return {{"id", record.id()},
          {"name", record.name()},
          {"username", record.owner()},
          {"userId", x.UserId(record.owner())},
          {"immutable", record.id() == kUncategorizedId},
          {"archived", record.archived()},
          {"errorMessage", ""},
          {"state", "WORKSPACE_STATE_UNSPECIFIED"}};
}
std::vector<v1::Experiment> ExperimentsIn(Exchange& x, const v1::Workspace& workspace);
// Returns the experiments of a project or, for an identifier below 1, of all.
std::vector<v1::Experiment> ExperimentsOfProject(Exchange& x, int64_t project);
// Cancels these experiments and jobs, waits for them to end, and deletes the experiments.
void DeleteWork(Exchange& x, const std::vector<v1::Experiment>& experiments,
                const std::vector<v1::Job>& jobs);
void ArchiveExperiment(Exchange& x, int64_t id, bool archived);
void MoveExperiment(Exchange& x, int64_t id, int64_t project);
// Returns the fields that do not need the experiment's spec.
Json BriefExperiment(Exchange& x, const v1::Experiment& experiment);
Json ExperimentJson(Exchange& x, int64_t id);
Json ModelJson(Exchange& x, const v1::Note& note);
inline int64_t VersionId(int64_t model, int64_t version) { return model * 100'000 + version; }
// Returns the identifier of the checkpoint of the model's version that the path names.
std::string CheckpointOfVersionInPath(Exchange& x);
std::vector<v1::GetJobResponse> LiveJobs(Exchange& x, const std::string& pool = "");
Json AnnouncementJson(const v1::Announcement& announcement);
// Returns the users and groups that have roles in the workspace, with those roles.
Json MembersJson(Exchange& x, const v1::Workspace& workspace);
// A group's metrics at one step.
struct Point {
  Json values;
  Json time;
  int64_t attempt = 0;
};
// Returns a group's metrics by step. A later report for a step, from any attempt, overrides an
// earlier one.
std::map<int64_t, Point> Series(Exchange& x, int64_t job, const std::string& group);
Json TrialJson(Exchange& x, int64_t id);
// A command, a notebook, a shell or a TensorBoard.
struct TaskKind {
  std::string name;
  std::string label;
  const char* description;
};
// Returns the job's kind. A job that is not interactive counts as a command.
const TaskKind& KindOf(const v1::JobSpec& spec);
const char* TaskStateOf(v1::Phase phase);
// Translates the config of a task of this kind to a job's spec, without labels.
v1::JobSpec SpecOfTask(const TaskKind& kind, Json config);
// Stores the task's config in a note, without its registry credentials, so that it can be shown
// later.
void SaveTaskConfig(Exchange& x, int64_t job, Json config);
// Parses `text`, which must be one YAML map.
Json ParseConfig(const std::string& text);
// Records a line, in the format of a task's report file, for an unmanaged trial.
void TrackLine(Exchange& x, int64_t job, Json line);
Json ConfigOf(const v1::GetExperimentResponse& found);
std::string UuidOf(const v1::CheckpointLocation& location);
// Adds the number of a job's or an experiment's checkpoints, and their bytes under `size_key`.
void AddCheckpointTotals(Exchange& x, const std::string& reference, const char* size_key,
                         Json& json);
Json CheckpointJson(Exchange& x, const v1::Checkpoint& checkpoint);
// Like CheckpointJson, but without the "training" section.
Json BriefCheckpoint(Exchange& x, const v1::Checkpoint& checkpoint);
// Returns the point's values in one of Determined's metric groups.
Json ValuesOf(const v1::MetricPoint& point, const std::string& group);
// Drover has only the groups "training" and "validation". Metrics of any other group are stored as
// training metrics, with this prefix on their names.
inline std::string GroupPrefix(const std::string& group) {
  return group == "training" || group == "validation" ? "" : "[" + group + "] ";
}
// Returns `config` merged over the named template, or unchanged if `name` is empty.
Json WithTemplate(Exchange& x, const std::string& name, const Json& config);
// Reads an experiment's config, without the cluster's defaults or checks.
formats::ExperimentDraft ReadConfig(const Json& config);
// Uploads a request's files as a context. Returns its digest, or "" if there are no files.
std::string UploadFiles(Exchange& x, const Json& files);
// Returns a function that turns successive pieces into a gzip stream. An empty piece ends the
// stream.
std::function<std::string(absl::string_view)> MakeCompressor();

}  // namespace drover::determined
