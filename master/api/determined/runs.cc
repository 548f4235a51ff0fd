// Searching for runs, which are trials, and for experiments, and the columns that they have.

#include "master/api/determined/run_filter.h"
#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

// Such as "STATE_ACTIVE", for a trial or an experiment that is queued or runs.
std::string CoarseState(v1::Phase phase) {
  const std::string state = StateOf(phase);
  return state == "STATE_QUEUED" || state == "STATE_RUNNING" ? "STATE_ACTIVE" : state;
}

template <typename Record>
Json SharedColumns(Exchange& x, const Record& record, const v1::Experiment& experiment) {
  const absl::Time end = FromProto(record.has_end_time() ? record.end_time() : x.cluster.time());
  return {{"id", record.id()},
          {"state", CoarseState(record.phase()).substr(strlen("STATE_"))},
          {"startTime", TimeOf(record.create_time())},
          {"endTime", TimeOf(record.end_time())},
          {"duration", absl::ToInt64Seconds(end - FromProto(record.create_time()))},
          {"user", x.UserId(record.owner())},
          {"resourcePool", record.pool()},
          {"tags", ListOf(experiment.labels())},
          {"searcherType", experiment.searcher()},
          {"searcherMetric", experiment.metric()},
          {"projectId", ProjectOf(x, experiment).id()},
          {"parentArchived", IsParentArchived(x, experiment)}};
}

// Adds the run's hyperparameters, and the last value of each metric.
void AddValueColumns(const v1::Run& run, Json& columns) {
  const Json hparams = Json::parse(run.hparams_json());
  for (const auto& [name, value] : hparams.items()) columns["hp." + name] = value;
  for (const auto& [name, value] : run.metrics())
    columns[std::string(name).replace(name.find('/'), 1, ".") + ".last"] = JsonNumber(value);
}

Json RunJson(Exchange& x, const v1::Run& run, const v1::Experiment& experiment) {
  const v1::Job& job = run.job();
  Json brief = BriefExperiment(x, experiment);
  const Json value = job.trial().has_best_value() ? JsonNumber(job.trial().best_value()) : Json();
  // An unmanaged experiment can have many trials, whatever its searcher.
  const bool is_search = experiment.searcher() != "single" || experiment.trials_created() > 1;
  Json columns = SharedColumns(x, job, experiment);
  columns.update({{"experimentId", experiment.id()},
                  {"experimentName", experiment.name()},
                  {"experimentProgress", brief["progress"].get<double>() * 100},
                  {"searcherMetricsVal", value},
                  {"isExpMultitrial", is_search}});
  AddValueColumns(run, columns);
  Json json = {{"id", job.id()},
               {"state", CoarseState(job.phase())},
               {"startTime", columns["startTime"]},
               {"endTime", columns["endTime"]},
               {"duration", columns["duration"]},
               {"hyperparameters", Json::parse(job.trial().hparams_json())},
               {"searcherMetricValue", value},
               {"columns", columns}};
  for (const char* key : {"archived", "parentArchived", "projectId", "projectName", "workspaceId",
                          "workspaceName", "userId", "labels"})
    json[key] = brief[key];
  for (const char* key :
       {"id", "name", "progress", "resourcePool", "searcherMetric", "searcherType"})
    json["experiment"][key] = brief[key];
  json["experiment"]["isMultitrial"] = is_search;
  if (!job.troubles().matches().empty())
    json["logPolicyMatched"] = *job.troubles().matches().rbegin();
  return json;
}

int64_t ProjectInBody(Exchange& x) {
  return x.body["projectId"].is_null() ? 0 : x.body["projectId"].get<int64_t>();
}

Json SearchRuns(Exchange& x) {
  Json runs = FindRuns(x, ProjectInBody(x), {}, RunFilter(x.BodyText("filter")));
  SortByColumns(x.BodyText("sort"), runs);
  Json page = x.Page("runs", runs);
  std::map<int64_t, Json> experiments;
  for (Json& run : page["runs"]) {
    run.erase("columns");
    Json& experiment = experiments[run["experiment"]["id"]];
    if (experiment.is_null()) experiment = ExperimentJson(x, run["experiment"]["id"]);
    for (const char* key : {"description", "unmanaged", "externalExperimentId", "forkedFrom"})
      run["experiment"][key] = experiment[key];
    AddCheckpointTotals(x, JobRef(run["id"]), "checkpointSize", run);
    run["metadata"] = x.ReadNote(JobRef(run["id"]), kMetadataNote);
    run["externalRunId"] = x.ReadNote(JobRef(run["id"]), kExternalIdNote);
  }
  return page;
}

Json SearchExperiments(Exchange& x) {
  const RunFilter filter(x.BodyText("filter"));
  Json found = Json::array();
  for (const v1::Experiment& each : ExperimentsOfProject(x, ProjectInBody(x))) {
    Json columns = SharedColumns(x, each, each);
    columns.update(
        {{"name", each.name()},
         {"numTrials", each.trials_created()},
         {"progress", BriefExperiment(x, each)["progress"].get<double>() * 100},
         {"searcherMetricsVal", each.has_best_value() ? JsonNumber(each.best_value()) : Json()}});
    if (filter.Matches(columns, each.archived()))
      found.push_back({{"columns", columns}, {"best", each.best_job_id()}});
  }
  SortByColumns(x.BodyText("sort"), found);
  Json page = x.Page("experiments", found);
  for (Json& each : page["experiments"])
    each = {{"experiment", ExperimentJson(x, each["columns"]["id"])},
            {"bestTrial", each["best"] == 0 ? Json() : TrialJson(x, each["best"])}};
  return page;
}

Json ListColumns(Exchange& x) {
  ProjectWithId(x, x.PathId());
  Json all = Json::object();
  for (const Json& run : FindRuns(x, x.PathId(), {}, RunFilter(""))) {
    for (const auto& [name, value] : run["columns"].items()) {
      const std::string head = name.substr(0, name.find('.'));
      all[name] = {{"column", name},
                   {"location", head == "hp"           ? "LOCATION_TYPE_HYPERPARAMETERS"
                                : head == "validation" ? "LOCATION_TYPE_VALIDATIONS"
                                : head == "training"   ? "LOCATION_TYPE_TRAINING"
                                                       : "LOCATION_TYPE_RUN"},
                   {"type", name.ends_with("Time") ? "COLUMN_TYPE_DATE"
                            : value.is_number()    ? "COLUMN_TYPE_NUMBER"
                            : value.is_array()     ? "COLUMN_TYPE_ARRAY"
                                                   : "COLUMN_TYPE_TEXT"}};
    }
  }
  return {{"columns", ListOf(all)}};
}

// The ranges are those of the runs' last values.
Json ListMetricRanges(Exchange& x) {
  ProjectWithId(x, x.PathId());
  Json ranges = Json::object();
  for (const Json& run : FindRuns(x, x.PathId(), {}, RunFilter(""))) {
    for (const auto& [column, value] : run["columns"].items()) {
      if (column.starts_with("hp.") || !column.ends_with(".last") || !value.is_number()) continue;
      Json& range = ranges[column];
      range = {{"metricsName", column.substr(0, column.size() - strlen(".last"))},
               {"min", range.is_null() ? value : std::min(range["min"], value)},
               {"max", range.is_null() ? value : std::max(range["max"], value)}};
    }
  }
  return {{"ranges", ListOf(ranges)}};
}

}  // namespace

Json FindRuns(Exchange& x, int64_t project, const std::vector<int64_t>& ids,
              const RunFilter& filter) {
  Json references = Json::array();
  for (const int64_t id : ids) references.push_back(JobRef(id));
  if (const int64_t id = filter.Required("id"); id > 0 && ids.empty())
    references.push_back(JobRef(id));
  if (const int64_t id = filter.Required("experimentId"); id > 0 && references.empty())
    references.push_back(ExperimentRef(id));
  Json request = {{"references", references}};
  if (project > kUncategorizedId)
    request["filter"]["workspace"] = ProjectWithId(x, project).first.name();
  std::map<int64_t, v1::Experiment> experiments;
  Json runs = Json::array();
  for (const v1::Run& run : x.CallAllPages<v1::ListRunsRequest>(request, DROVER_ITEMS(runs))) {
    const int64_t id = run.job().trial().experiment_id();
    if (id == 0) continue;
    const auto [known, added] = experiments.try_emplace(id);
    if (added) known->second = x.Call<v1::GetExperimentRequest>({{"id", id}}).experiment();
    Json json = RunJson(x, run, known->second);
    if ((project <= 0 || json["projectId"] == project) &&
        filter.Matches(json["columns"], known->second.archived()))
      runs.push_back(std::move(json));
  }
  std::reverse(runs.begin(), runs.end());
  return runs;
}

Routes RunRoutes() {
  return {
      {"POST", "/runs", SearchRuns},
      {"POST", "/experiments-search", SearchExperiments},
      {"GET", "/projects/*/columns", ListColumns},
      {"GET", "/projects/*/experiments/metric-ranges", ListMetricRanges},
  };
}

}  // namespace drover::determined
