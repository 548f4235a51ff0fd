// drover sweep, which writes an experiment file and applies it.

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <cmath>
#include <iostream>
#include <map>

#include "cli/commands/commands.h"
#include "cli/commands/shared.h"
#include "cli/commands/sweep_params.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/yaml.h"
#include "common/model/hparams.h"

namespace drover::cli {
namespace {

constexpr int64_t kDefaultTrials = 20;

// A search whose parameter never reaches the script would run the script's default in every trial.
absl::Status CheckPlaceholders(const SweepOptions& options, const ParamsByName& params,
                               const v1::Container& container) {
  std::string text = absl::StrJoin(container.command(), "\n");
  for (const auto& variable : container.environment())
    absl::StrAppend(&text, "\n", variable.second);
  std::vector<std::string> names;
  for (const auto& param : params) names.push_back(param.first);
  std::set<std::string> unused(names.begin(), names.end());
  for (const std::string& placeholder : PlaceholdersIn(text)) {
    const auto is_named = [&](const std::string& name) {
      return (name + ".").starts_with(placeholder + ".");
    };
    if (std::ranges::none_of(names, is_named) &&
        !(placeholder == "generation" && options.searcher == "pbt"))
      return Invalid("the command has {{", placeholder, "}}, but there is no --param ", placeholder,
                     Suggestion(placeholder, names));
    std::erase_if(unused, is_named);
  }
  if (unused.empty() || options.reads_hparams || absl::StrContains(text, "DROVER_HPARAMS"))
    return absl::OkStatus();
  const std::string& name = *unused.begin();
  return Invalid("the command never uses the parameter ", name, "; put {{", name,
                 "}} into it, or pass --reads-hparams if the script reads DROVER_HPARAMS");
}

// Gives each range of whole numbers all its points, and returns the grid's size.
absl::StatusOr<double> MakeGrid(ParamsByName& params) {
  double size = 1;
  for (auto& [name, param] : params) {
    if (param["type"] == "double" || param["type"] == "log")
      return Invalid("a grid needs lists or int ranges, unlike --param ", name);
    const double points = param["type"] == "int"
                              ? param["maxval"].get<double>() - param["minval"].get<double>() + 1
                              : static_cast<double>(param["vals"].size());
    if (param["type"] == "int") param["count"] = std::llround(std::min(points, 1e15));
    size *= points;
  }
  return size;
}

absl::StatusOr<Json> SearcherSection(const SweepOptions& options, ParamsByName& params) {
  const bool only_lists = std::ranges::all_of(
      params, [](const auto& param) { return param.second["type"] == "categorical"; });
  std::string name = options.searcher;
  if (name.empty()) name = only_lists && !options.trials && !options.early_stop ? "grid" : "tpe";
  if (name == "random" && options.early_stop) name = "asha";
  const bool stops_early = name == "asha" || (name == "tpe" && options.early_stop);
  if (options.early_stop && !stops_early) return Invalid("--early-stop: is not for ", name);
  if ((options.min_time || options.max_time) && !stops_early)
    return Invalid("--min-time and --max-time need --early-stop");
  if (options.population && name != "pbt")
    return Invalid("--population: is only for --searcher pbt");

  Json searcher = {
      {"name", name}, {"metric", ToText(options.metric)}, {"smaller_is_better", !options.maximize}};
  int64_t trials = options.trials.value_or(kDefaultTrials);
  if (only_lists && !options.trials && name == "tpe") {
    ASSIGN_OR_RETURN(const double size, MakeGrid(params));
    trials = std::llround(std::min(size, 1e9));
  }
  if (name == "grid") {
    ASSIGN_OR_RETURN(const double size, MakeGrid(params));
    if (options.trials && static_cast<double>(trials) < size)
      return Invalid("--trials: the grid has ", size, " points; leave out --trials or --searcher");
  } else {
    searcher["max_trials"] = trials;
  }
  if (name == "tpe" && stops_early) searcher["early_stopping"] = true;
  if (name == "pbt")
    searcher["population_size"] =
        options.population.value_or(std::clamp<int64_t>(trials / 4, 2, 8));
  if (options.min_time) searcher["min_time"] = *options.min_time;
  if (options.max_time) searcher["max_time"] = *options.max_time;
  if (options.job.max_concurrent > 0)
    searcher["max_concurrent_trials"] = options.job.max_concurrent;
  return searcher;
}

// A map with the key "type" would be read as a definition, so such a name keeps its dots.
Json HyperparametersSection(const ParamsByName& params) {
  Json section = Json::object();
  for (const auto& [name, param] : params) {
    Json* place = &section;
    const std::vector<std::string> path = absl::StrContains(name + ".", ".type.")
                                              ? std::vector{name}
                                              : std::vector<std::string>(absl::StrSplit(name, '.'));
    for (const std::string& key : path) place = &(*place)[key];
    *place = param;
  }
  return section;
}

// The keys that stand for the flags of `run`.
Json JobSections(const RunOptions& options, const v1::JobSpec& spec) {
  const v1::Role& role = spec.roles(0);
  const v1::Container& container = role.container();
  Json file = {{"name", spec.name()},
               {"entrypoint", options.command},
               {"max_restarts", options.max_restarts},
               {"preemption_timeout", std::llround(std::ceil(options.grace.value_or(30)))}};
  const auto set_if = [&](bool given, const char* path, const Json& value) {
    if (given) file[Json::json_pointer(path)] = value;
  };
  const double slots = role.resources().slots() * role.replicas();
  set_if(!options.labels.empty(), "/labels", options.labels);
  set_if(!spec.workspace().empty(), "/workspace", spec.workspace());
  set_if(options.no_requeue, "/requeue", false);
  set_if(slots != 1, "/resources/slots_per_trial",
         slots == std::trunc(slots) ? Json(std::llround(slots)) : Json(slots));
  set_if(options.nodes > 0, "/resources/nodes", options.nodes);
  set_if(!spec.pool().empty(), "/resources/resource_pool", spec.pool());
  set_if(options.priority != 0, "/resources/priority", options.priority);
  set_if(options.weight != 0, "/resources/weight", options.weight);
  set_if(options.cpus != 0, "/resources/cpus", options.cpus);
  set_if(role.resources().memory_bytes() != 0, "/resources/memory",
         role.resources().memory_bytes());
  set_if(container.shm_bytes() != 0, "/resources/shm_size", container.shm_bytes());
  set_if(!container.image().empty(), "/environment/image", ToText(container.image()));
  set_if(options.image_entrypoint, "/environment/image_entrypoint", true);
  set_if(container.has_user(), "/environment/user",
         {{"uid", container.user().uid()}, {"gid", container.user().gid()}});
  for (const auto& [name, value] : std::map<std::string, std::string>(
           container.environment().begin(), container.environment().end()))
    file["environment"]["environment_variables"].push_back(ToText(absl::StrCat(name, "=", value)));
  for (const int port : options.ports)
    file["environment"]["proxy_ports"].push_back({{"proxy_port", port}});
  for (const v1::Mount& mount : container.mounts())
    file["bind_mounts"].push_back({{"host_path", ToText(mount.host_path())},
                                   {"container_path", ToText(mount.container_path())},
                                   {"read_only", mount.read_only()}});
  return file;
}

absl::StatusOr<std::string> ExperimentFileOf(const SweepOptions& options) {
  if (options.job.command.empty())
    return Invalid("give the command after --, as in: -- python train.py --lr {{lr}}");
  ASSIGN_OR_RETURN(ParamsByName params, ParseParams(options.params));
  ASSIGN_OR_RETURN(const v1::JobSpec spec, SpecOf(options.job));
  RETURN_IF_ERROR(CheckPlaceholders(options, params, spec.roles(0).container()));
  Json file = JobSections(options.job, spec);
  ASSIGN_OR_RETURN(file["searcher"], SearcherSection(options, params));
  file["hyperparameters"] = HyperparametersSection(params);
  file["metrics"]["from_output"] = true;
  if (!options.metric_pattern.empty()) file["metrics"]["pattern"] = ToText(options.metric_pattern);
  if (options.seed) file["reproducibility"]["experiment_seed"] = *options.seed;
  return ToYaml(file);
}

}  // namespace

Outcome Sweep(const Globals& globals, const SweepOptions& options) {
  ASSIGN_OR_RETURN(std::string file, ExperimentFileOf(options));
  if (options.print) {
    if (!options.apply_flags.empty())
      std::cout << "# drover apply -f FILE " << Printable(CommandLineOf(options.apply_flags))
                << '\n';
    std::cout << file;
    return 0;
  }
  static const RE2 kUsuallyMaximized(
      R"((?i)(.*[^a-z])?(acc|accuracy|f1|auc|auroc|precision|recall|bleu|reward)([^a-z].*)?)");
  if (!options.maximize && RE2::FullMatch(options.metric, kUsuallyMaximized))
    std::cerr << "drover: warning: this looks for the lowest " << Printable(options.metric)
              << "; pass --maximize for the highest\n";
  WarnOfMissingContext(options.job);
  return ApplyText(globals,
                   {.scheduling = options.job.scheduling,
                    .file = "sweep",
                    .context = options.job.context,
                    .follow = !options.job.detach},
                   std::move(file));
}

}  // namespace drover::cli
