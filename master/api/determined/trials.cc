// Trials.

#include "master/api/determined/translation.h"
#include "master/searcher/searcher.h"

namespace drover::determined {
namespace {

Json Workload(int64_t step, const Point& point) {
  return {{"totalBatches", step},
          {"numInputs", 0},
          {"endTime", point.time},
          {"metrics", {{"avgMetrics", point.values}}}};
}

std::optional<v1::MetricPoint> LastPoint(Exchange& x, int64_t job, const char* group) {
  const v1::ListMetricsResponse last =
      x.Call<v1::ListMetricsRequest>({{"job_id", job}, {"group", group}, {"last", true}});
  return last.points().empty() ? std::nullopt : std::optional(last.points(0));
}

Json BriefTrial(const v1::Job& job) {
  if (!job.has_trial()) ThrowNotFound(absl::StrCat("trial ", job.id()));
  Json json = {{"id", job.id()},
               {"experimentId", job.trial().experiment_id()},
               {"state", StateOf(job.phase())},
               {"hparams", Json::parse(job.trial().hparams_json())},
               {"restarts", job.restarts()},
               {"runId", job.tasks().empty() ? 0 : job.tasks(0).attempts()},
               {"startTime", TimeOf(job.create_time())},
               {"endTime", TimeOf(job.end_time())},
               {"taskId", TaskId(job.id())},
               {"taskIds", Json::array({TaskId(job.id())})}};
  if (!job.troubles().matches().empty())
    json["logPolicyMatched"] = *job.troubles().matches().rbegin();
  if (job.trial().has_best_value())
    json["searcherMetricValue"] = JsonNumber(job.trial().best_value());
  return json;
}

// It is empty for a task, which may not read its experiment.
v1::ExperimentSpec SpecOfExperiment(Exchange& x, int64_t id) {
  return x.IsFromTask() ? v1::ExperimentSpec()
                        : x.Call<v1::GetExperimentRequest>({{"id", id}}).spec();
}

void AddDetails(Exchange& x, const v1::ExperimentSpec& spec, Json& trial) {
  const int64_t id = trial["id"];
  trial["warmStartCheckpointUuid"] = UuidOf(spec.warm_start());
  AddCheckpointTotals(x, JobRef(id), "totalCheckpointSize", trial);
  const std::optional<v1::MetricPoint> last = LastPoint(x, id, "");
  trial["totalBatchesProcessed"] = last ? last->step() : 0;
  if (const auto point = LastPoint(x, id, "validation")) {
    trial["latestValidation"] =
        Workload(point->step(), {ValuesOf(*point, "validation"), TimeOf(point->time())});
    // The last report may be of a group that counts its steps anew, such as a final test.
    if (point->step() > trial["totalBatchesProcessed"])
      trial["totalBatchesProcessed"] = point->step();
  }
  trial["runnerState"] = x.ReadNote(JobRef(id), kRunnerNote);
  trial["externalTrialId"] = x.ReadNote(JobRef(id), kExternalIdNote);
  trial["metadata"] = x.ReadNote(JobRef(id), kMetadataNote);
}

Json SummaryOf(const std::map<int64_t, Point>& series) {
  Json all = Json::object();
  for (const auto& [step, point] : series) {
    for (const auto& [name, value] : point.values.items()) {
      Json& summary = all[name];
      if (summary.is_null())
        summary = {{"type", "number"}, {"count", 0}, {"sum", 0.0}, {"min", value}, {"max", value}};
      summary["last"] = value;
      if (!value.is_number()) continue;
      const int64_t count = summary["count"].get<int64_t>() + 1;
      const double sum = summary["sum"].get<double>() + value.get<double>();
      summary.update({{"count", count},
                      {"sum", sum},
                      {"mean", sum / static_cast<double>(count)},
                      {"min", count == 1 ? value : std::min(summary["min"], value)},
                      {"max", count == 1 ? value : std::max(summary["max"], value)}});
    }
  }
  return all;
}

Json ShowTrial(Exchange& x) {
  const v1::Job job = x.Call<v1::GetJobRequest>({{"id", x.PathId()}}).job();
  Json trial = BriefTrial(job);
  AddDetails(x, SpecOfExperiment(x, trial["experimentId"]), trial);
  std::map<int64_t, Point> validations = Series(x, job.id(), "validation");
  trial["summaryMetrics"] = {{"avg_metrics", SummaryOf(Series(x, job.id(), "training"))},
                             {"validation_metrics", SummaryOf(validations)}};
  if (const int64_t best = job.trial().best_step();
      job.trial().has_best_value() && validations.contains(best))
    trial["bestValidation"] = Workload(best, validations[best]);
  return {{"trial", trial}};
}

Json ListTrials(Exchange& x) {
  const v1::ExperimentSpec spec = x.Call<v1::GetExperimentRequest>({{"id", x.PathId()}}).spec();
  Json list = Json::array();
  for (const v1::Job& job :
       x.CallAllPages<v1::ListJobsRequest>({{"experiment_id", x.PathId()}}, DROVER_ITEMS(jobs))) {
    if (!MatchesState(x, job.phase())) continue;
    list.push_back(BriefTrial(job));
    list.back()["loss"] = searcher::Loss(
        spec.searcher(), job.trial().has_best_value() ? job.trial().best_value() : NAN);
  }
  x.Sort(list, {{"ID", "id"},
                {"START_TIME", "startTime"},
                {"END_TIME", "endTime"},
                {"STATE", "state"},
                {"RESTARTS", "restarts"},
                {"BEST_VALIDATION_METRIC", "loss"}});
  Json page = x.Page("trials", list);
  for (Json& trial : page["trials"]) AddDetails(x, spec, trial);
  return page;
}

Json ListWorkloads(Exchange& x) {
  x.RejectIfPresent({"filter", "group", "sortKey"});
  std::multimap<int64_t, Json> by_step;
  for (const char* group : {"training", "validation"}) {
    for (const auto& [step, point] : Series(x, x.PathId(), group))
      by_step.emplace(step, Json{{group, Workload(step, point)}});
  }
  const Json fields = {{"reference", JobRef(x.PathId())},
                       {"include_deleted", x.Query("removeDeletedCheckpoints") != "true"}};
  for (const v1::Checkpoint& stored :
       x.CallAllPages<v1::ListCheckpointsRequest>(fields, DROVER_ITEMS(checkpoints))) {
    Json checkpoint = BriefCheckpoint(x, stored);
    checkpoint.update(
        {{"totalBatches", stored.location().step()}, {"endTime", checkpoint["reportTime"]}});
    by_step.emplace(stored.location().step(), Json{{"checkpoint", checkpoint}});
  }
  Json list = Json::array();
  for (auto& [step, workload] : by_step) list.push_back(std::move(workload));
  x.Sort(list, {});
  return x.Page("workloads", list);
}

}  // namespace

Json TrialJson(Exchange& x, int64_t id) {
  Json trial = BriefTrial(x.Call<v1::GetJobRequest>({{"id", id}}).job());
  AddDetails(x, SpecOfExperiment(x, trial["experimentId"]), trial);
  return trial;
}

Routes TrialRoutes() {
  return {
      {"GET", "/experiments/*/trials", ListTrials},
      {"GET", "/trials/*", ShowTrial},
      {"GET", "/trials/*/workloads", ListWorkloads},
      {"POST", "/trials/*/kill", ControlHandler(JobRef, "ACTION_CANCEL")},
  };
}

}  // namespace drover::determined
