// Commands that search over a script, and repeat and compare its runs.

#include <map>
#include <set>

#include "cli/commands/commands.h"
#include "cli/flags/command_line.h"
#include "common/base/limits.h"

namespace drover::cli {
namespace {

// Returns those of the given flags that only `apply` can take for an experiment file.
std::vector<std::string> ApplyFlagsOf(const CLI::App& command) {
  const std::set<std::string> names = {"--context", "--secret",       "--no-keep-files",
                                       "--input",   "--requirements", "--setup"};
  std::vector<std::string> words;
  for (const CLI::Option* option : command.get_options()) {
    if (!names.contains(option->get_name()) && option->get_group() != "Scheduling") continue;
    for (const std::string& value : option->results()) {
      words.push_back(option->get_name());
      if (option->get_items_expected_min() > 0) words.push_back(value);
    }
  }
  return words;
}

void AddSweep(CommandLine& line) {
  auto& options = line.NewValue<SweepOptions>();
  CLI::App& sweep = line.Add("sweep", "Search over the flags of an unchanged script", [&] {
    options.job.command = line.command;
    options.apply_flags = ApplyFlagsOf(*line.app.get_subcommand("sweep"));
    return Sweep(line.globals, options);
  });
  sweep.footer(
      "  drover sweep --param lr=log:1e-5:1e-1 --param layers=2,4,8 --metric val_loss --trials 40 "
      "\\\n"
      "    --context . -- python train.py --lr {{lr}} --layers {{layers}}\n\n"
      "The script prints val_loss=0.31 or the like, or writes it to TensorBoard's event files.\n"
      "Ctrl-C leaves the search running.");
  line.accept_command.push_back(&sweep);
  const auto count = CLI::Range(int64_t{1}, int64_t{1'000'000'000}).description("");
  sweep
      .add_option("--param", options.params,
                  "NAME=A,B,C, or NAME=int:LOW:HIGH, uniform:LOW:HIGH or log:LOW:HIGH")
      ->allow_extra_args(false)
      ->required();
  sweep.add_option("--metric", options.metric, "The value to minimize, such as val_loss")
      ->required();
  sweep.add_flag("--maximize", options.maximize, "Higher values are better");
  sweep
      .add_option("--trials", options.trials,
                  "How many to run (default: a grid for lists alone, or else 20)")
      ->check(count);
  sweep.add_option("--searcher", options.searcher, "How to choose the values (default: tpe)")
      ->check(CLI::IsMember({"grid", "random", "asha", "tpe", "pbt"}));
  sweep.add_flag("--early-stop", options.early_stop,
                 "Stop trials that are doing worse than others, as asha does");
  sweep
      .add_option("--min-time", options.min_time,
                  "Stop none before this many validations (default: 1)")
      ->check(count);
  sweep.add_option("--max-time", options.max_time, "Stop all after this many validations")
      ->check(count);
  sweep.add_option("--population", options.population, "Trials in each generation of pbt")
      ->check(CLI::Range(2, limits::kPopulation));
  sweep.add_option("--max-concurrent", options.job.max_concurrent, "Trials at once (default: 16)")
      ->check(CLI::Range(1, static_cast<int>(limits::kConcurrentTrials)));
  sweep.add_option("--metric-pattern", options.metric_pattern,
                   "A regular expression whose group is the metric's value in the output");
  sweep.add_flag("--reads-hparams", options.reads_hparams,
                 "The script reads DROVER_HPARAMS, so the command need not name them");
  sweep.add_option("--seed", options.seed, "Repeats an earlier search's choices")
      ->check(CLI::NonNegativeNumber);
  sweep.add_flag("--print", options.print, "Print the experiment file, and submit nothing");
  AddSlotFlags(sweep, options.job);
  AddJobFlags(sweep, options.job);
}

// Returns the fields of JobSpec that the given flags set.
std::vector<std::string> FieldsOf(const CLI::App& command) {
  const std::vector<std::string> shape = {"roles.resources.slots", "roles.replicas",
                                          "roles.one_per_agent", "roles.may_span"};
  const std::map<std::string, std::vector<std::string>> fields = {
      {"--slots", shape},
      {"--nodes", shape},
      {"--replicas", shape},
      {"--image", {"roles.container.image"}},
      {"--image-entrypoint", {"roles.container.image_entrypoint"}},
      {"--context", {"context_digest", "provenance"}},
      {"--workspace", {"workspace"}},
      {"--pool", {"pool"}},
      {"--priority", {"priority"}},
      {"--weight", {"weight"}},
      {"--preemptible", {"preemptible"}},
      {"--cpus", {"roles.resources.cpu_millis"}},
      {"--memory", {"roles.resources.memory_bytes"}},
      {"--shm-size", {"roles.container.shm_bytes"}},
      {"--mount", {"roles.container.mounts"}},
      {"--user", {"roles.container.user"}},
      {"--name", {"name"}},
      {"--label", {"labels"}},
      {"--max-restarts", {"max_restarts"}},
      {"--no-requeue", {"policies"}},
      {"--grace", {"grace_period"}},
      {"--port", {"endpoints", "roles.host_ports"}},
      {"--secret", {"secrets"}},
      {"--no-keep-files", {"discard_files"}},
      {"--input", {"inputs"}},
      {"--requirements", {"setup.requirements"}},
      {"--setup", {"setup.command"}},
      {"--queue", {"queue"}},
      {"--time-limit", {"time_limit"}},
      {"--on-time-limit", {"requeue_at_time_limit"}},
      {"--signal", {"warning_signal"}},
      {"--stall-timeout", {"stall_timeout"}},
      {"--idle-timeout", {"idle_timeout"}},
      {"--after", {"after"}},
      {"--gpu-model", {"roles.placement.gpu_models"}},
      {"--node-selector", {"roles.placement.required"}},
      {"--prefer", {"roles.placement.preferred"}},
      {"--tolerate", {"roles.placement.tolerations"}},
      {"--topology", {"roles.placement.constraints"}},
      {"--prefer-topology", {"roles.placement.constraints"}},
      {"--affinity", {"roles.placement.constraints"}},
      {"--prefer-affinity", {"roles.placement.constraints"}},
      {"--anti-affinity", {"roles.placement.constraints"}},
      {"--prefer-anti-affinity", {"roles.placement.constraints"}},
      {"--spread", {"roles.placement.constraints"}},
      {"--prefer-spread", {"roles.placement.constraints"}},
      {"--resource", {"roles.resources.named"}},
      {"--max-concurrent", {"array_limit"}},
      // These are no fields, or are always sent. A flag that is missing here fails at once.
      {"ref", {}},
      {"--help", {}},
      {"--detach", {}},
      {"--env", {}},
      {"--param", {}},
      {"--failed", {}}};
  std::vector<std::string> changed;
  for (const CLI::Option* option : OwnOptions(command)) {
    const std::vector<std::string>& paths = fields.at(option->get_name());
    if (option->count() > 0) changed.insert(changed.end(), paths.begin(), paths.end());
  }
  return changed;
}

void AddRerun(CommandLine& line) {
  auto& options = line.NewValue<RerunOptions>();
  CLI::App& rerun =
      line.Add("rerun", "Run a job's code again as a new job, with any settings changed", [&] {
        options.job.command = line.command;
        options.changed = FieldsOf(*line.app.get_subcommand("rerun"));
        return Rerun(line.globals, options);
      });
  rerun.footer(
      "What is not given stays as it was. What follows -- replaces the command.\n\n  drover rerun "
      "experiment/3 --param lr=0.01 --gpus 4");
  line.accept_command.push_back(&rerun);
  rerun
      .add_option("ref", options.reference, "A job, an array, or an experiment for its best trial")
      ->required();
  rerun.add_option("--param", options.params, "NAME=VALUE for a hyperparameter")
      ->allow_extra_args(false);
  rerun.add_flag("--failed", options.only_failed,
                 "Only an array's jobs that failed or were canceled");
  rerun
      .add_option("--max-concurrent", options.job.max_concurrent,
                  "Run at most this many of an array's jobs at once")
      ->check(CLI::Range(1, limits::kArraySize));
  CLI::Option* nodes = AddSlotFlags(rerun, options.job);
  rerun.add_option("--replicas", options.job.replicas, "Run this many tasks together")
      ->check(CLI::Range(1, limits::kTasksPerJob))
      ->excludes(nodes);
  AddJobFlags(rerun, options.job);
}

}  // namespace

void AddResearch(CommandLine& line) {
  AddSweep(line);
  AddRerun(line);

  auto& reference = line.NewValue<std::string>();
  auto& folder = line.NewValue<std::string>();
  auto& diff = line.NewValue<bool>();
  CLI::App& code = line.Add("code", "Fetch the code that a job was submitted with",
                            [&] { return DownloadCode(line.globals, reference, folder, diff); });
  code.add_option("ref", reference, kReferenceHelp)->required();
  code.add_option("folder", folder, "A new or empty folder");
  code.add_flag("--diff", diff, "Print its uncommitted changes instead");

  auto& options = line.NewValue<CompareOptions>();
  CLI::App& compare = line.Add("compare", "Set the hyperparameters of runs beside their metrics",
                               [&] { return Compare(line.globals, options); });
  compare.footer(
      "  drover compare experiment/3 job/40 --where 'lr<0.01' --sort val_loss --curve val_loss");
  compare.add_option("ref", options.references, "Jobs, experiments and arrays")->required();
  compare.add_option("--metric", options.metrics, "Only these metrics")
      ->delimiter(',')
      ->allow_extra_args(false);
  compare
      .add_option("--where", options.conditions,
                  "Only runs that meet this, such as lr<0.01 or phase=completed")
      ->allow_extra_args(false);
  compare.add_option("--sort", options.sort, "By this column, lowest first");
  compare.add_flag("--reverse", options.reverse, "In the opposite order");
  CLI::Option* curve =
      compare.add_option("--curve", options.curve, "Also overlay this metric of the first eight");
  compare.add_flag("--log", options.logarithmic, "With a logarithmic scale")->needs(curve);
}

}  // namespace drover::cli
