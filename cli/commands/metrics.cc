// drover metrics.

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/output/lister.h"
#include "cli/output/plot.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::cli {
namespace {

Outcome PrintMetricsTable(const Globals& globals, Client& client, int64_t job,
                          const MetricsOptions& options) {
  v1::ListMetricsRequest request;
  request.set_job_id(job);
  request.set_group(options.group);
  std::vector<v1::MetricPoint> points;
  std::set<std::string> names;
  RETURN_IF_ERROR(client.ForEachPage(&Client::Stub::ListMetrics, request,
                                     [&](const v1::ListMetricsResponse& page) {
                                       for (v1::MetricPoint point : page.points()) {
                                         if (!options.name.empty()) {
                                           if (!point.values().contains(options.name)) continue;
                                           const double value = point.values().at(options.name);
                                           point.clear_values();
                                           (*point.mutable_values())[options.name] = value;
                                         }
                                         for (const auto& value : point.values())
                                           names.insert(value.first);
                                         points.push_back(std::move(point));
                                       }
                                     }));
  ASSIGN_OR_RETURN(const v1::GetJobResponse found, client.GetJob(job));
  std::map<int64_t, int> attempt_numbers;
  for (const v1::Attempt& attempt : found.attempts())
    attempt_numbers[attempt.id()] = attempt.number();
  Row header = {"ATTEMPT", "GROUP", "STEP"};
  header.insert(header.end(), names.begin(), names.end());
  Lister lister(globals, header);
  lister.Add(points, [&](const v1::MetricPoint& point) {
    Row row = {absl::StrCat(attempt_numbers[point.attempt_id()]), point.group(),
               absl::StrCat(point.step())};
    for (const std::string& name : names)
      row.push_back(point.values().contains(name) ? absl::StrCat(point.values().at(name)) : "");
    return row;
  });
  return lister.Finish(absl::OkStatus());
}

Outcome PlotMetrics(Client& client, int64_t job, const MetricsOptions& options) {
  v1::ListMetricNamesRequest names_request;
  names_request.add_job_ids(job);
  ASSIGN_OR_RETURN(const auto found, client.Call(&Client::Stub::ListMetricNames, names_request));
  const int columns = std::clamp(ScreenSize().columns, 40, 160);
  bool any = false;
  for (const std::string& name : found.names()) {
    if (!name.starts_with(options.group) ||
        (!options.name.empty() && name.substr(name.find('/') + 1) != options.name))
      continue;
    v1::SampleMetricRequest request;
    request.add_job_ids(job);
    request.set_name(name);
    request.set_buckets(2 * columns);
    ASSIGN_OR_RETURN(const auto sampled, client.Call(&Client::Stub::SampleMetric, request));
    for (const v1::Curve& curve : sampled.curves()) {
      std::cout << (std::exchange(any, true) ? "\n" : "") << Printable(name) << " of job/" << job
                << ": " << Count(curve.points(), "value");
      if (!curve.means().empty())
        std::cout << absl::StrFormat(", ending at %.6g", *curve.means().rbegin());
      if (!curve.broken_steps().empty())
        std::cout << ", not finite by step " << curve.broken_steps(0);
      std::cout << '\n' << Plot({curve}, columns, 11, options.logarithmic);
    }
  }
  if (any) return 0;
  RETURN_IF_ERROR(client.GetJob(job).status());
  std::cerr << "job/" << job << " has reported no "
            << (found.names().empty() ? "metrics" : "such metric") << ".\n";
  return 0;
}

}  // namespace

Outcome Metrics(const Globals& globals, const MetricsOptions& options) {
  const bool drawn = !options.table && !globals.json() && !globals.csv();
  if (options.logarithmic && !drawn) return Invalid("--log is only for curves");
  ASSIGN_OR_RETURN(const Target target, FindTarget(globals, options.reference));
  int64_t job = target.reference.id;
  if (!target.reference.is_job()) {
    ASSIGN_OR_RETURN(const auto found, target.client->GetExperiment(target.reference.id));
    if (!found.experiment().has_best_value())
      return absl::NotFoundError(absl::StrCat(
          options.reference, " has no best trial yet; see drover list trials ", options.reference));
    job = found.experiment().best_job_id();
  }
  return drawn ? PlotMetrics(*target.client, job, options)
               : PrintMetricsTable(globals, *target.client, job, options);
}

}  // namespace drover::cli
