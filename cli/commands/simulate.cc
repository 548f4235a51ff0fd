// drover simulate.

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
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
#include "master/config/scheduling.h"

namespace drover::cli {
namespace {

// `changes` is such as "priority,preemption=true", where a bare word is the type.
absl::StatusOr<scheduler::Options> ChangeScheduler(Json keys, const std::string& changes) {
  for (const absl::string_view change : absl::StrSplit(changes, ',', absl::SkipWhitespace())) {
    std::pair<std::string, std::string> pair = absl::StrSplit(change, absl::MaxSplits('=', 1));
    if (pair.first == change) pair = {"type", pair.first};
    Json* value = &keys;
    for (const absl::string_view key :
         absl::StrSplit(absl::StripAsciiWhitespace(pair.first), '.')) {
      if (!value->is_object()) *value = Json::object();
      value = &(*value)[std::string(key)];
    }
    absl::StripAsciiWhitespace(&pair.second);
    *value = Json::accept(pair.second) ? Json::parse(pair.second) : Json(pair.second);
  }
  Diagnostics diagnostics;
  for (const Node& root : ParseYaml(keys.dump(-1, ' ', false, Json::error_handler_t::replace),
                                    "--compare " + changes, diagnostics))
    keys = config::SchedulerSchema().Read(Cursor(root, diagnostics, /*lenient=*/false));
  PrintWarnings(diagnostics.warnings());
  RETURN_IF_ERROR(diagnostics.status());
  return config::SchedulerOptionsOf(keys);
}

// Reads the pool from a settings file, or takes the defaults, and then applies `changes` to its
// scheduler's keys.
absl::StatusOr<core::PoolSettings> ReadPool(const SimulateOptions& options, const std::string& file,
                                            const std::string& changes = "") {
  core::PoolSettings pool;
  Json keys = Json::object();
  if (!file.empty()) {
    ASSIGN_OR_RETURN(const Json settings, local::ReadMasterFile(file));
    ASSIGN_OR_RETURN(const config::MasterConfig config, config::ToMasterConfig(settings));
    const std::string& name = options.pool.empty() ? config.compute_pool : options.pool;
    const auto found = std::ranges::find(config.core.pools, name, &core::PoolSettings::name);
    if (found == config.core.pools.end())
      return Invalid(file, " has no pool ", Quote(name), "; name one with --pool");
    pool = *found;
    keys = config.At("/resource_pools").at(found - config.core.pools.begin()).at("scheduler");
  }
  if (!changes.empty()) {
    ASSIGN_OR_RETURN(pool.scheduler, ChangeScheduler(std::move(keys), changes));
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
  if (options.seed) RETURN_IF_ERROR(Resample(trace, options.load, *options.seed));
  for (simulator::TraceJob& job : trace.jobs) {
    job.arrival = absl::UnixEpoch() + (job.arrival - absl::UnixEpoch()) / options.speed;
    job.preemptible = job.preemptible || options.preemptible;
  }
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

void WarnOfRefusals(const simulator::Trace& trace, const simulator::ReplayResult& result,
                    const std::string& setting) {
  const std::string prefix = "warning: " + (setting.empty() ? "" : "with " + setting + ", ");
  constexpr int kMaxListed = 10;
  int refused = 0;
  for (size_t i = 0; i < trace.jobs.size(); ++i) {
    const std::optional<std::string>& refusal = result.job_results[i].refusal;
    if (!refusal || ++refused > kMaxListed) continue;
    const scheduler::Demand& demand = trace.jobs[i].demand;
    const bool could_span = !demand.may_span && demand.shapes.size() == 1 &&
                            demand.shapes[0].count == 1 && absl::StrContains(*refusal, "GPUs");
    std::cerr << Printable(absl::StrCat(
                     prefix, trace.jobs[i].name, " never ran: ", *refusal,
                     could_span ? "; with true in a column may_span, it could use several nodes"
                                : ""))
              << '\n';
  }
  if (refused > kMaxListed) std::cerr << "warning: nor did " << refused - kMaxListed << " more\n";
}

std::string Shown(const nlohmann::ordered_json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// A row for each record, with those of the `columns` that the records have.
void PrintRecords(const std::string& title, const nlohmann::ordered_json& records,
                  std::vector<std::string> columns, bool csv) {
  if (csv) {
    columns.clear();
    for (const auto& figure : records.front().items()) {
      if (figure.key() != "name" && !figure.value().is_array()) columns.push_back(figure.key());
    }
  }
  std::erase_if(columns,
                [&](const std::string& column) { return !records.front().contains(column); });
  Table table;
  std::vector<std::string> header = {title};
  header.insert(header.end(), columns.begin(), columns.end());
  table.Add(header);
  for (const nlohmann::ordered_json& record : records) {
    std::vector<std::string> row = {Shown(record["name"])};
    for (const std::string& column : columns) row.push_back(Shown(record[column]));
    table.Add(row);
  }
  table.Print(std::cout, csv);
}

void PrintSummary(const nlohmann::ordered_json& summary, bool csv) {
  Table figures;
  for (const auto& figure : summary.items()) {
    if (!figure.value().is_array()) figures.Add({figure.key(), Shown(figure.value())});
  }
  figures.Print(std::cout, csv);
  for (const auto& list : summary.items()) {
    if (!list.value().is_array() || list.value().size() < 2) continue;
    std::cout << '\n';
    PrintRecords(list.key(), list.value(),
                 {"jobs_run", "gpu_hours", "preemptions", "mean_wait_seconds", "mean_delay_seconds",
                  "median_delay_seconds", "p99_delay_seconds", "longest_delay_seconds"},
                 csv);
  }
}

struct Run {
  nlohmann::ordered_json summary;
  std::vector<scheduler::Placement> placements;
};

Run RunTrace(const simulator::Trace& trace, const core::PoolSettings& pool, bool fill,
             const std::string& setting = "") {
  WarnOfNewQueues(trace, pool);
  if (fill) {
    simulator::FillResult result = Fill(trace, pool);
    return {Summarize(trace, result), std::move(result.placements)};
  }
  simulator::ReplayResult result = Replay(trace, pool);
  WarnOfRefusals(trace, result, setting);
  return {Summarize(trace, result), std::move(result.placements)};
}

std::vector<std::string> SettingsToCompare(const SimulateOptions& options) {
  std::vector<std::string> settings;
  for (const std::string& setting : *options.compare) {
    // A list of bare words has several types, and so is several settings.
    const bool is_list = setting.find('=') == std::string::npos && !Exists(setting);
    for (const absl::string_view part :
         absl::StrSplit(setting, is_list ? ',' : '\0', absl::SkipEmpty()))
      settings.emplace_back(part);
  }
  if (!settings.empty()) return settings;
  if (options.fill) return {"fitting_policy=best", "fitting_policy=worst", "fitting_policy=packed"};
  return {"fair_share,share_by=job", "fair_share,share_by=user", "shortest_first,share_by=user"};
}

Outcome Compare(const Globals& globals, const SimulateOptions& options) {
  std::vector<std::pair<std::string, core::PoolSettings>> pools;
  for (const std::string& setting : SettingsToCompare(options)) {
    const bool is_file =
        setting.find('=') == std::string::npos && setting.find_first_of("./") != std::string::npos;
    ASSIGN_OR_RETURN(
        pools.emplace_back(setting, core::PoolSettings()).second,
        is_file ? ReadPool(options, setting) : ReadPool(options, options.config, setting));
  }
  ASSIGN_OR_RETURN(const simulator::Trace trace, ReadTrace(options));
  nlohmann::ordered_json summaries;
  for (const auto& [name, pool] : pools)
    summaries.emplace_back(nlohmann::ordered_json{{"name", ToText(name)}})
        .update(RunTrace(trace, pool, options.fill, name).summary);
  globals.json() ? PrintJson(summaries)
                 : PrintRecords("settings", summaries,
                                {"jobs_run", "jobs_placed", "gpus_allocated_percent",
                                 "mean_delay_seconds", "p99_delay_seconds", "longest_delay_seconds",
                                 "preemptions", "fairness_among_users", "utilisation_percent"},
                                globals.csv());
  return 0;
}

}  // namespace

absl::Status WriteOutputFile(const std::string& path, absl::string_view content) {
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return WriteAll(file.get(), content);
}

Outcome Simulate(const Globals& globals, const SimulateOptions& options) {
  for (const std::string& input : {options.nodes, options.tasks, options.config}) {
    if (std::error_code missing; fs::equivalent(input, options.placements, missing))
      return Invalid("--placements: would overwrite ", input);
  }
  if (options.compare) return Compare(globals, options);
  ASSIGN_OR_RETURN(const core::PoolSettings pool, ReadPool(options, options.config));
  ASSIGN_OR_RETURN(const simulator::Trace trace, ReadTrace(options));
  const auto [summary, placements] = RunTrace(trace, pool, options.fill);
  if (!options.placements.empty())
    RETURN_IF_ERROR(WriteOutputFile(options.placements, PlacementsCsv(trace, placements)));
  globals.json() ? PrintJson(summary) : PrintSummary(summary, globals.csv());
  return 0;
}

}  // namespace drover::cli
