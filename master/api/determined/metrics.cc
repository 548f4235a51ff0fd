// Trials' metrics and profiles, and the metrics of trials that have used a checkpoint.

#include <re2/re2.h>

#include "master/api/determined/translation.h"

namespace drover::determined {
namespace {

std::string SourceNote(const std::string& checkpoint) { return "determined/source/" + checkpoint; }

Json ReportsOf(Exchange& x, int64_t job, const std::string& group) {
  Json reports = Json::array();
  const auto add = [&](int64_t step, int64_t run, const Json& time, const Json& values) {
    reports.push_back(
        {{"id", reports.size() + 1},
         {"trialId", job},
         {"trialRunId", run},
         {"totalBatches", step},
         {"group", group},
         {"archived", false},
         {"endTime", time},
         {"metrics", {{group == "validation" ? "validation_metrics" : "avg_metrics", values}}}});
  };
  std::map<int64_t, int> runs;
  const v1::GetJobResponse found = x.Call<v1::GetJobRequest>({{"id", job}});
  for (const v1::Attempt& attempt : found.attempts()) runs[attempt.id()] = attempt.number();
  for (const auto& [step, point] : Series(x, job, group))
    add(step, runs[point.attempt], point.time, point.values);
  if (group == "training" || group == "validation") return reports;
  for (const v1::ProfileSample& sample : x.CallAllPages<v1::ListProfileRequest>(
           {{"job_id", job}, {"group", group}}, DROVER_ITEMS(samples)))
    add(0, 0, TimeOf(sample.time()), Json::parse(sample.json()));
  return reports;
}

std::vector<int64_t> TrialsInQuery(const Exchange& x) {
  std::vector<int64_t> ids;
  for (const std::string& trial : x.QueryAll("trialIds")) {
    if (!absl::SimpleAtoi(trial, &ids.emplace_back())) ThrowNotFound("trial " + Quote(trial));
  }
  return ids;
}

Json SendMetrics(Exchange& x, const std::string& group) {
  std::string lines;
  for (const int64_t id : TrialsInQuery(x))
    absl::StrAppend(&lines, Json{{"result", {{"metrics", ReportsOf(x, id, group)}}}}.dump(), "\n");
  x.response = {.body = std::move(lines)};
  return nullptr;
}

// Returns evenly spaced points of the metrics that are named as in "validation.loss".
Json CompareTrials(Exchange& x) {
  x.RejectIfPresent({"metricNames", "timeSeriesFilter.name"});
  const int64_t most = x.QueryNumber("maxDatapoints") > 0 ? x.QueryNumber("maxDatapoints") : 1000;
  const int64_t last = x.QueryNumber("endBatches") > 0 ? x.QueryNumber("endBatches") : INT64_MAX;
  std::map<std::string, std::set<std::string>> names;
  for (const std::string& id : x.QueryAll("metricIds"))
    names[id.substr(0, id.find('.'))].insert(id.substr(id.find('.') + 1));
  Json trials = Json::array();
  for (const int64_t id : TrialsInQuery(x)) {
    Json groups = Json::array();
    for (const auto& [group, wanted] : names) {
      Json all = Json::array();
      for (const auto& [step, point] : Series(x, id, group)) {
        Json values = Json::object();
        for (const std::string& name : wanted) {
          if (point.values.contains(name)) values[name] = point.values[name];
        }
        if (!values.empty() && step >= x.QueryNumber("startBatches") && step <= last)
          all.push_back({{"batches", step}, {"time", point.time}, {"values", values}});
      }
      Json data = Json::array();
      const int64_t count = std::min(most, std::ssize(all));
      for (int64_t i = 1; i <= count; ++i) data.push_back(all[i * std::ssize(all) / count - 1]);
      groups.push_back(
          {{"group", group},
           {"data", data},
           {"type", group == "training" || group == "validation" ? EnumName("METRIC_TYPE_", group)
                                                                 : "METRIC_TYPE_UNSPECIFIED"}});
    }
    trials.push_back({{"trial", TrialJson(x, id)}, {"metrics", groups}});
  }
  return {{"trials", trials}};
}

Json ReportSource(Exchange& x) {
  const Json& source = x.body.at("trialSourceInfo");
  x.WriteNote(JobRef(source.at("trialId")), SourceNote(source.at("checkpointUuid")), source);
  return {{"trialId", source["trialId"]}, {"checkpointUuid", source["checkpointUuid"]}};
}

// With `of_version`, only trials count that have named a model's version, and not just its
// checkpoint.
Json MetricsOfUsers(Exchange& x, const std::string& checkpoint, bool of_version) {
  Json metrics = Json::array();
  const std::string group = x.Query("metricGroup");
  for (const v1::Note& note : x.CallAllPages<v1::ListNotesRequest>(
           {{"of_jobs", true}, {"key_prefix", SourceNote(checkpoint)}}, DROVER_ITEMS(notes))) {
    Json source = Json::parse(note.json());
    if (!source.is_object() || (of_version && source["modelVersion"] != x.PathId(1)) ||
        !x.MatchesFilter("trialSourceInfoType", source.value("trialSourceInfoType", "")))
      continue;
    const int64_t job = Must(Reference::Parse(note.about())).id;
    std::set<std::string> groups = {group};
    if (group.empty()) {
      groups = {"training", "validation"};
      const auto known = x.Call<v1::ListMetricNamesRequest>({{"job_ids", Json::array({job})}});
      for (const std::string& name : known.names()) {
        if (std::string other; RE2::PartialMatch(name, R"(^training/\[([^\]]+)\] )", &other))
          groups.insert(other);
      }
    }
    for (const std::string& each : groups) {
      for (Json& report : ReportsOf(x, job, each)) metrics.push_back(std::move(report));
    }
  }
  return {{"metrics", metrics}};
}

}  // namespace

Json ValuesOf(const v1::MetricPoint& point, const std::string& group) {
  static const RE2 kInAGroup(R"(^\[[^\]]+\] )");
  const std::string prefix = GroupPrefix(group);
  Json values = Json::object();
  for (const auto& [name, value] : point.values()) {
    if (prefix.empty() ? !RE2::PartialMatch(name, kInAGroup) : name.starts_with(prefix))
      values[name.substr(prefix.size())] = JsonNumber(value);
  }
  return values;
}

std::map<int64_t, Point> Series(Exchange& x, int64_t job, const std::string& group) {
  std::map<int64_t, Point> series;
  for (const v1::MetricPoint& point : x.CallAllPages<v1::ListMetricsRequest>(
           {{"job_id", job}, {"group", group == "validation" ? group : "training"}},
           DROVER_ITEMS(points))) {
    const Json values = ValuesOf(point, group);
    if (values.empty()) continue;
    Point& merged = series[point.step()];
    merged.values.update(values);
    merged.time = TimeOf(point.time());
    merged.attempt = point.attempt_id();
  }
  return series;
}

Routes MetricRoutes() {
  return {
      {"GET", "/trials/metrics/trial_metrics",
       [](Exchange& x) { return SendMetrics(x, x.Query("group")); }},
      {"GET", "/trials/metrics/training_metrics",
       [](Exchange& x) { return SendMetrics(x, "training"); }},
      {"GET", "/trials/metrics/validation_metrics",
       [](Exchange& x) { return SendMetrics(x, "validation"); }},
      {"GET", "/trials/time-series", CompareTrials},
      {"POST", "/trial-source-info", ReportSource},
      {"GET", "/checkpoints/*/metrics",
       [](Exchange& x) { return MetricsOfUsers(x, x.PathParam(), false); }},
      {"GET", "/models/*/versions/*/metrics",
       [](Exchange& x) { return MetricsOfUsers(x, CheckpointOfVersionInPath(x), true); }},
  };
}

}  // namespace drover::determined
