// Reading and changing experiments.

#include <absl/strings/escaping.h>

#include "master/api/determined/translation.h"
#include "master/formats/shown_config.h"

namespace drover::determined {
namespace {

bool MatchesIdFilter(const Exchange& x, int64_t id) {
  const auto violates = [&](const char* how, auto compare) {
    const std::string name = absl::StrCat("experimentIdFilter.", how);
    return !x.Query(name).empty() && !compare(id, x.QueryNumber(name));
  };
  return x.MatchesFilter("experimentIdFilter.incl", absl::StrCat(id)) &&
         !x.QueryAll("experimentIdFilter.notIn").contains(absl::StrCat(id)) &&
         !violates("gt", std::greater()) && !violates("gte", std::greater_equal()) &&
         !violates("lt", std::less()) && !violates("lte", std::less_equal());
}

}  // namespace

Json BriefExperiment(Exchange& x, const v1::Experiment& experiment) {
  const v1::Project project = ProjectOf(x, experiment);
  const int64_t ended =
      experiment.trials_completed() + experiment.trials_failed() + experiment.trials_canceled();
  Json json = {
      {"id", experiment.id()},
      {"jobId", ExperimentRef(experiment.id())},
      {"name", experiment.name()},
      {"state", StateOf(experiment.phase())},
      {"archived", experiment.archived()},
      {"username", experiment.owner()},
      {"userId", x.UserId(experiment.owner())},
      {"resourcePool", experiment.pool()},
      {"searcherType", experiment.searcher()},
      {"searcherMetric", experiment.metric()},
      {"numTrials", experiment.trials_created()},
      {"startTime", TimeOf(experiment.create_time())},
      {"endTime", TimeOf(experiment.end_time())},
      {"workspaceName", ToDeterminedWorkspace(experiment.workspace())},
      {"workspaceId", x.WorkspaceId(experiment.workspace())},
      {"projectName", experiment.project().empty() ? kUncategorized : experiment.project()},
      {"projectId", project.id()},
      {"projectOwnerId", x.UserId(project.owner())},
      {"parentArchived", IsParentArchived(x, experiment)},
      {"labels", ListOf(experiment.labels())},
      {"progress", static_cast<double>(ended) /
                       static_cast<double>(std::max<int64_t>(1, experiment.trials_planned()))}};
  if (experiment.has_best_value())
    json.update({{"bestTrialId", experiment.best_job_id()},
                 {"bestTrialSearcherMetric", JsonNumber(experiment.best_value())}});
  return json;
}

namespace {

bool MatchesSpecFilters(Exchange& x, int64_t id) {
  const std::set<std::string> wanted = x.QueryAll("labels");
  if (wanted.empty() && x.Query("description").empty()) return true;
  const v1::ExperimentSpec spec = x.Call<v1::GetExperimentRequest>({{"id", id}}).spec();
  return std::ranges::includes(std::set(spec.trial().labels().begin(), spec.trial().labels().end()),
                               wanted) &&
         x.MatchesSubstring("description", spec.description());
}

Json ListExperiments(Exchange& x) {
  Json filter = Json::object();
  if (x.QueryAll("users").size() == 1) filter["owner"] = x.Query("users");
  filter["label"] = x.Query("labels");
  Json list = Json::array();
  for (const v1::Experiment& each : x.CallAllPages<v1::ListExperimentsRequest>(
           {{"filter", filter}}, DROVER_ITEMS(experiments))) {
    Json brief = BriefExperiment(x, each);
    // Outside its own project's list, an experiment is archived with its project or workspace.
    const bool archived =
        each.archived() || (x.Query("projectId").empty() && brief["parentArchived"] == true);
    if (MatchesIdFilter(x, each.id()) && MatchesState(x, each.phase()) &&
        x.MatchesFilter("users", each.owner()) && x.MatchesSubstring("name", each.name()) &&
        x.MatchesFilter("userIds", brief["userId"].dump()) &&
        x.MatchesFilter("archived", Json(archived).dump()) &&
        x.MatchesFilter("projectId", brief["projectId"].dump()) && MatchesSpecFilters(x, each.id()))
      list.push_back(std::move(brief));
  }
  x.Sort(list, {{"ID", "id"},
                {"NAME", "name"},
                {"START_TIME", "startTime"},
                {"END_TIME", "endTime"},
                {"STATE", "state"},
                {"NUM_TRIALS", "numTrials"},
                {"PROGRESS", "progress"},
                {"USER", "username"},
                {"RESOURCE_POOL", "resourcePool"},
                {"PROJECT_ID", "projectId"},
                {"SEARCHER_METRIC_VAL", "bestTrialSearcherMetric"}});
  Json page = x.Page("experiments", list);
  for (Json& each : page["experiments"]) each = ExperimentJson(x, each["id"]);
  return page;
}

Json ShowExperiment(Exchange& x) {
  Json experiment = ExperimentJson(x, x.PathId());
  AddCheckpointTotals(x, ExperimentRef(x.PathId()), "checkpointSize", experiment);
  return {{"experiment", experiment}, {"config", experiment["config"]}};
}

Json EditExperiment(Exchange& x, const Json& edits) {
  return EmptyResponse(x.Call<v1::EditExperimentRequest>({{"id", x.PathId()}, {"edits", edits}}));
}

Json SetExperimentArchived(Exchange& x, bool archived) {
  ArchiveExperiment(x, x.PathId(), archived);
  return Json::object();
}

// Determined's CLI sends back every field that it has read, so only changed fields are applied.
Json ChangeExperiment(Exchange& x) {
  const Json before = ExperimentJson(x, x.PathId());
  if (const Json& notes = x.body["notes"]; !notes.is_null() && notes != before["notes"])
    x.WriteNote(ExperimentRef(x.PathId()), kNotesNote, notes.get<std::string>());
  Json edits = Json::object();
  for (const std::string key : {"name", "description", "labels"}) {
    if (const Json& value = x.body[key]; !value.is_null() && value != before[key])
      edits[key] = key == "labels" ? Json{{"all", value}} : value;
  }
  if (Json& retention = x.body["checkpointStorage"]; !retention.is_null())
    edits["retention"] = {{"experiment_best", retention["saveExperimentBest"]},
                          {"trial_best", retention["saveTrialBest"]},
                          {"trial_latest", retention["saveTrialLatest"]}};
  if (!edits.empty()) EditExperiment(x, edits);
  if (Json& resources = x.body["resources"]; !resources.is_null()) {
    // An empty `resources` section removes the limit on slots.
    if (resources["priority"].is_null() && resources["weight"].is_null() &&
        resources["maxSlots"].is_null())
      resources["maxSlots"] = INT32_MAX;
    x.Call<v1::UpdateRequest>({{"reference", ExperimentRef(x.PathId())},
                               {"priority", resources["priority"]},
                               {"weight", resources["weight"]},
                               {"max_slots", resources["maxSlots"]}});
  }
  return ShowExperiment(x);
}

Json ChangeLabel(Exchange& x) {
  std::vector<std::string> labels = ExperimentJson(x, x.PathId())["labels"];
  std::erase(labels, x.PathParam(1));
  if (x.request.method == "PUT") labels.push_back(x.PathParam(1));
  EditExperiment(x, {{"labels", {{"all", labels}}}});
  return {{"labels", labels}};
}

Json ShowModelDefinition(Exchange& x) {
  std::string archive;
  Must(service::Drain(
      x.requester,
      MakeMessage<v1::DownloadContextRequest>({{"reference", ExperimentRef(x.PathId())}}),
      [&](const v1::Chunk* chunk) {
        if (chunk != nullptr) archive += chunk->data();
        return absl::OkStatus();
      }));
  if (!archive.starts_with("\x1f\x8b")) {
    const auto compress = MakeCompressor();
    archive = compress(archive);
    archive += compress("");
  }
  return {{"b64Tgz", absl::Base64Escape(archive)}};
}

}  // namespace

void ArchiveExperiment(Exchange& x, int64_t id, bool archived) {
  if (archived && !IsFinished(x.Call<v1::GetExperimentRequest>({{"id", id}}).experiment().phase()))
    Must(absl::FailedPreconditionError("only an experiment in a terminal state can be archived"));
  x.Call<v1::EditExperimentRequest>({{"id", id}, {"edits", {{"archived", archived}}}});
}

void MoveExperiment(Exchange& x, int64_t id, int64_t project) {
  const v1::Experiment before = x.Call<v1::GetExperimentRequest>({{"id", id}}).experiment();
  if (before.archived() || IsParentArchived(x, before))
    Must(absl::FailedPreconditionError("it is archived, or its project or workspace is"));
  const auto [workspace, target] = ProjectWithId(x, project);
  x.Call<v1::EditExperimentRequest>(
      {{"id", id},
       {"workspace", workspace.name()},
       {"edits", {{"project", project == kUncategorizedId ? "" : target.name()}}}});
}

void DeleteWork(Exchange& x, const std::vector<v1::Experiment>& experiments,
                const std::vector<v1::Job>& jobs) {
  v1::WatchRequest live;
  const auto add = [&](const std::string& reference, const auto& work) {
    if (!x.cluster.admin() && x.cluster.authorization() == "basic" &&
        work.owner() != x.cluster.user())
      Must(absl::PermissionDeniedError(reference + " in it belongs to " + work.owner()));
    if (!IsFinished(work.phase())) live.add_references(reference);
  };
  for (const v1::Experiment& each : experiments) add(ExperimentRef(each.id()), each);
  for (const v1::Job& each : jobs) add(JobRef(each.id()), each);
  for (const std::string& reference : live.references())
    x.Call<v1::ControlRequest>({{"reference", reference}, {"action", "ACTION_CANCEL"}});
  const absl::Time deadline = SteadyNow() + absl::Seconds(30);
  if (!live.references().empty())
    Must(service::Drain(x.requester, live, [&](const v1::WatchResponse* /*update*/) {
      return SteadyNow() < deadline
                 ? absl::OkStatus()
                 : absl::FailedPreconditionError("its work is still stopping; try again soon");
    }));
  for (const v1::Experiment& each : experiments)
    x.Call<v1::DeleteExperimentRequest>({{"id", each.id()}});
}

Json ConfigOf(const v1::GetExperimentResponse& found) {
  const v1::Experiment& experiment = found.experiment();
  const v1::ExperimentSpec& spec = found.spec();
  Json config = Json::parse(spec.config_json());
  config.update({{"name", experiment.name()},
                 {"description", spec.description()},
                 {"labels", ListOf(spec.trial().labels())},
                 {"project", experiment.project()},
                 {"workspace", ToDeterminedWorkspace(experiment.workspace())}});
  config["reproducibility"]["experiment_seed"] = spec.seed();
  config["resources"].update({{"resource_pool", experiment.pool()},
                              {"priority", experiment.priority()},
                              {"weight", experiment.weight()}});
  if (experiment.has_max_slots())
    config["resources"]["max_slots"] =
        experiment.max_slots() == INT32_MAX ? Json() : Json(experiment.max_slots());
  if (spec.trial().unmanaged()) return config;
  const v1::CheckpointStorage& location = spec.trial().checkpoint_storage();
  formats::CompleteConfig(spec.trial().roles(0).container(), config);
  Json& storage = config["checkpoint_storage"] = location.has_bucket()
                                                     ? formats::BucketSection(location.bucket())
                                                     : formats::FolderSection(location.host_path());
  const v1::Retention& retention = spec.retention();
  storage.update({{"save_experiment_best", retention.experiment_best()},
                  {"save_trial_best", retention.trial_best()},
                  {"save_trial_latest", retention.trial_latest()}});
  return config;
}

Json ExperimentJson(Exchange& x, int64_t id) {
  const v1::GetExperimentResponse found = x.Call<v1::GetExperimentRequest>({{"id", id}});
  const v1::Experiment& experiment = found.experiment();
  Json json = BriefExperiment(x, experiment);
  const Json config = ConfigOf(found);
  json.update({{"config", config},
               {"originalConfig", found.spec().config_json()},
               {"description", config["description"]},
               {"labels", config["labels"]},
               {"hyperparameters", config["hyperparameters"]},
               {"notes", ""},
               {"unmanaged", found.spec().trial().unmanaged()}});
  for (const v1::Note& note : x.Notes(ExperimentRef(id), "determined/")) {
    for (const auto& [key, field] : {std::pair(kNotesNote, "notes"),
                                     {kExternalIdNote, "externalExperimentId"},
                                     {kParentNote, "forkedFrom"}}) {
      if (note.key() == key) json[field] = Json::parse(note.json());
    }
  }
  if (experiment.trials_planned() == 1 && experiment.phase() != v1::PHASE_COMPLETED) {
    const v1::ListJobsResponse trials = x.Call<v1::ListJobsRequest>({{"experiment_id", id}});
    for (const v1::Job& trial : trials.jobs()) {
      const Json progress = x.ReadNote(JobRef(trial.id()), kProgressNote);
      json["progress"] = progress.is_number() ? progress : Json(0.0);
    }
  }
  return json;
}

Routes ExperimentRoutes() {
  return {
      {"GET", "/experiments", ListExperiments},
      {"GET", "/experiments/*", ShowExperiment},
      {"PATCH", "/experiments/*", ChangeExperiment},
      {"DELETE", "/experiments/*",
       [](Exchange& x) {
         return EmptyResponse(x.Call<v1::DeleteExperimentRequest>({{"id", x.PathId()}}));
       }},
      {"POST", "/experiments/*/activate", ControlHandler(ExperimentRef, "ACTION_RESUME")},
      {"POST", "/experiments/*/pause", ControlHandler(ExperimentRef, "ACTION_PAUSE")},
      {"POST", "/experiments/*/cancel", ControlHandler(ExperimentRef, "ACTION_CANCEL")},
      {"POST", "/experiments/*/kill", ControlHandler(ExperimentRef, "ACTION_CANCEL")},
      {"POST", "/experiments/*/archive",
       [](Exchange& x) { return SetExperimentArchived(x, true); }},
      {"POST", "/experiments/*/unarchive",
       [](Exchange& x) { return SetExperimentArchived(x, false); }},
      {"POST", "/experiments/*/move",
       [](Exchange& x) {
         MoveExperiment(x, x.PathId(), x.body.at("destinationProjectId"));
         return Json::object();
       }},
      {"PUT", "/experiments/*/labels/*", ChangeLabel},
      {"DELETE", "/experiments/*/labels/*", ChangeLabel},
      {"GET", "/experiments/*/model_def", ShowModelDefinition},
  };
}

}  // namespace drover::determined
