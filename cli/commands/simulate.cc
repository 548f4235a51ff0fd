// drover simulate.

#include <fcntl.h>

#include <algorithm>
#include <iostream>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/shared.h"
#include "cli/local/layout.h"
#include "cli/output/json_output.h"
#include "cli/simulator/summary.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/config/master_config.h"

namespace drover::cli {
namespace {

absl::StatusOr<core::PoolSettings> SimulatedPool(const SimulateOptions& options) {
  core::PoolSettings pool;
  if (!options.config.empty()) {
    ASSIGN_OR_RETURN(const Json settings, local::ReadMasterFile(options.config));
    ASSIGN_OR_RETURN(const config::MasterConfig config, config::ToMasterConfig(settings));
    const std::string& name = options.pool.empty() ? config.compute_pool : options.pool;
    const auto found = std::ranges::find(config.core.pools, name, &core::PoolSettings::name);
    if (found == config.core.pools.end())
      return Invalid(options.config, " has no pool ", Quote(name), "; name one with --pool");
    pool = *found;
  }
  const auto& names = scheduler::kFittingNames;
  if (const auto* fit = std::ranges::find(names, options.fit); fit != names.end()) {
    pool.scheduler.fitting = static_cast<scheduler::Fitting>(fit - names.begin());
  }
  return pool;
}

absl::StatusOr<simulator::Trace> ReadTrace(const SimulateOptions& options) {
  ASSIGN_OR_RETURN(const std::string nodes, ReadFile(options.nodes, limits::kTraceBytes));
  ASSIGN_OR_RETURN(const std::string tasks, ReadFile(options.tasks, limits::kTraceBytes));
  simulator::Trace trace;
  Diagnostics diagnostics;
  trace.nodes = simulator::ReadNodes(nodes, options.nodes, diagnostics);
  if (diagnostics.error_count() == 0)
    trace.jobs = simulator::ReadJobs(tasks, options.tasks, !options.fill, diagnostics);
  PrintWarnings(diagnostics.warnings());
  RETURN_IF_ERROR(diagnostics.status());
  if (trace.nodes.empty()) return Invalid(options.nodes, ": there is no node");
  return trace;
}

void WarnOfNewQueues(const simulator::Trace& trace, const core::PoolSettings& pool) {
  std::set<std::string> known = {scheduler::kDefaultQueue};
  for (const v1::Queue& queue : pool.queues) known.insert(queue.name());
  for (const simulator::TraceJob& job : trace.jobs) {
    if (known.insert(job.queue).second)
      std::cerr << "warning: queue " << Quote(job.queue)
                << " is not in --config, so it has no quota\n";
  }
}

void WarnOfRefusals(const simulator::Trace& trace, const simulator::ReplayResult& result) {
  constexpr int kMaxListed = 10;
  int refused = 0;
  for (size_t i = 0; i < trace.jobs.size(); ++i) {
    const std::optional<std::string>& refusal = result.job_results[i].refusal;
    if (refusal && ++refused <= kMaxListed)
      std::cerr << Printable("warning: " + trace.jobs[i].name + " never ran: " + *refusal) << '\n';
  }
  if (refused > kMaxListed) std::cerr << "warning: nor did " << refused - kMaxListed << " more\n";
}

void PrintSummary(const nlohmann::ordered_json& summary, bool csv) {
  const auto shown = [](const nlohmann::ordered_json& value) {
    return value.is_string() ? value.get<std::string>() : value.dump();
  };
  Table figures;
  for (const auto& figure : summary.items()) {
    if (!figure.value().is_array()) figures.Add({figure.key(), shown(figure.value())});
  }
  figures.Print(std::cout, csv);
  for (const auto& list : summary.items()) {
    if (!list.value().is_array() || list.value().size() < 2) continue;
    Table table;
    std::vector<std::string> header;
    for (const auto& column : list.value().front().items())
      header.push_back(header.empty() ? list.key() : column.key());
    table.Add(header);
    for (const nlohmann::ordered_json& record : list.value()) {
      std::vector<std::string> row;
      for (const nlohmann::ordered_json& cell : record) row.push_back(shown(cell));
      table.Add(row);
    }
    std::cout << '\n';
    table.Print(std::cout, csv);
  }
}

}  // namespace

absl::Status WriteOutputFile(const std::string& path, absl::string_view content) {
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return WriteAll(file.get(), content);
}

Outcome Simulate(const Globals& globals, const SimulateOptions& options) {
  ASSIGN_OR_RETURN(const core::PoolSettings pool, SimulatedPool(options));
  ASSIGN_OR_RETURN(simulator::Trace trace, ReadTrace(options));
  WarnOfNewQueues(trace, pool);
  nlohmann::ordered_json summary;
  std::vector<scheduler::Placement> placements;
  if (options.fill) {
    if (options.seed) RETURN_IF_ERROR(Resample(trace, options.load, *options.seed));
    simulator::FillResult result = Fill(trace, pool);
    summary = Summarize(trace, result);
    placements = std::move(result.placements);
  } else {
    for (simulator::TraceJob& job : trace.jobs)
      job.arrival = absl::UnixEpoch() + (job.arrival - absl::UnixEpoch()) / options.speed;
    simulator::ReplayResult result = Replay(trace, pool);
    WarnOfRefusals(trace, result);
    summary = Summarize(trace, result);
    placements = std::move(result.placements);
  }
  if (!options.placements.empty())
    RETURN_IF_ERROR(WriteOutputFile(options.placements, PlacementsCsv(trace, placements)));
  globals.json() ? PrintJson(summary) : PrintSummary(summary, globals.csv());
  return 0;
}

}  // namespace drover::cli
