// The drover command: its flags and help.

#include <CLI/CLI.hpp>

#include <iostream>

#include "cli/commands.h"
#include "common/limits.h"
#include "common/text.h"

namespace drover::cli {
namespace {

constexpr char kReference[] = "Such as job/12 or experiment/3";
constexpr char kDir[] = "Holds all of the cluster's state (default: ~/.local/share/drover)";

class CommandLine {
 public:
  CommandLine() {
    app_.fallthrough();
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(28);
    app_.set_version_flag("--version", "drover " DROVER_VERSION);
    app_.add_option("--master", globals_.master, "The master's gRPC address")
        ->type_name("HOST:PORT");
    app_.add_option("-o,--output", globals_.output, "How to print results")
        ->check(CLI::IsMember({"table", "json"}));
    app_.footer(
        "The cluster is the one in --master, DROVER_MASTER or the file DROVER_CONFIG, and\n"
        "otherwise the local one. DROVER_TOKEN overrides the file's token.\n\n"
        "  drover up --detach\n  drover run -- echo hello\n"
        "  drover apply -f search.yaml --context . --follow");
    AddLocalCluster();
    AddRun();
    AddFiles();
    AddViews();
    AddControls();
  }

  int Main(std::vector<std::string> words) {
    // What follows "--" is the user's command, and is never interpreted.
    std::vector<std::string> command;
    if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
      command.assign(dashes + 1, words.end());
      words.erase(dashes, words.end());
    }
    const std::string first = words.empty() ? "" : words.front();
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      if (app_.get_subcommands().empty() && !first.starts_with('-')) return UnknownCommand(first);
      return app_.exit(error) == 0 ? 0 : 2;
    }
    if (!chosen_ || (!command.empty() && !app_.got_subcommand("run"))) {
      std::cerr << app_.help();
      return 2;
    }
    run_.command.insert(run_.command.end(), command.begin(), command.end());
    const Outcome outcome = chosen_();
    if (!outcome.ok()) std::cerr << "drover: " << outcome.status().message() << '\n';
    return outcome.value_or(1);
  }

 private:
  CLI::App& Add(CLI::App& parent, const char* name, const char* help,
                std::function<Outcome()> run) {
    return *parent.add_subcommand(name, help)->footer("")->callback([this, run = std::move(run)] {
      chosen_ = run;
    });
  }

  int UnknownCommand(const std::string& word) {
    std::vector<std::string> names;
    for (const CLI::App* command : app_.get_subcommands({})) names.push_back(command->get_name());
    std::cerr << "drover: unknown command " << Quote(word) << Suggestion(word, names) << '\n';
    return 2;
  }

  void AddLocalCluster() {
    CLI::App& up = Add(app_, "up", "Start a cluster on this machine, or what has stopped of it",
                       [this] { return Up(up_); });
    up.add_option("--dir", up_.dir, kDir);
    up.add_option("--agents", up_.agents, "How many agents (default: 1)")
        ->check(CLI::Range(0, 1000));
    up.add_option("--slots", up_.slots,
                  "CPU slots for each agent (default: the GPUs, or one for each CPU)")
        ->check(CLI::Range(0, limits::kSlotsPerAgent));
    up.add_option("--config", up_.config,
                  "A master.yaml. Its db section is replaced by the private server");
    up.add_flag("-d,--detach", up_.detach, "Return once the cluster is ready");
    Add(app_, "down", "Stop the local cluster and its tasks, and keep the data", [this] {
      return Down(up_.dir);
    }).add_option("--dir", up_.dir, kDir);
  }

  void AddRun() {
    CLI::App& run = Add(app_, "run", "Run a command, show its output and exit with its code",
                        [this] { return Run(globals_, run_); });
    run.footer("  drover run --slots 2 --image pytorch/pytorch --context . -- python train.py");
    run.add_option("command", run_.command, "The command, after --");
    run.add_option("--slots", run_.slots,
                   "GPUs or CPU slots; more than one agent has makes a gang (default: 1)");
    run.add_option("--image", run_.image,
                   "A container image; without one it runs on the agent's host");
    run.add_option("--context", run_.context, "A folder to use as the working directory");
    run.add_option("--array", run_.array, "Submit this many jobs, each with its DROVER_ARRAY_INDEX")
        ->check(CLI::Range(1, limits::kArraySize));
    run.add_option("--replicas", run_.replicas,
                   "Run this many tasks together, each with its DROVER_RANK")
        ->check(CLI::Range(1, limits::kTasksPerJob));
    run.add_flag("-d,--detach", run_.detach, "Print the new references, and do not wait");
    run.add_option("--pool", run_.pool, "The resource pool");
    run.add_option("--priority", run_.priority, "From 1 (most urgent) to 99")
        ->check(CLI::Range(1, 99));
    run.add_option("--weight", run_.weight, "Its claim in fair share")->check(CLI::PositiveNumber);
    run.add_flag("--preemptible", run_.preemptible,
                 "Let the scheduler stop it and run it again later");
    run.add_option("--cpus", run_.cpus, "CPUs to reserve, and the limit")
        ->check(CLI::Range(0.01, 1e6));
    run.add_option("--memory", run_.memory, "Memory to reserve, and the limit, such as 8GiB");
    run.add_option("--shm-size", run_.shm_size, "The size of the container's /dev/shm");
    run.add_option("-e,--env", run_.variables, "NAME=VALUE, or NAME to pass on yours")
        ->allow_extra_args(false);
    run.add_option("--mount", run_.mounts, "HOST_PATH:CONTAINER_PATH[:ro]")
        ->allow_extra_args(false);
    run.add_option("--user", run_.user, "UID:GID to run as");
    run.add_option("--name", run_.name, "A name to list it by");
    run.add_option("--label", run_.labels, "A label to filter by")->allow_extra_args(false);
    run.add_option("--max-restarts", run_.max_restarts,
                   "Run it again this often if it fails (default: 0)");
    run.add_flag("--no-requeue", run_.no_requeue,
                 "Fail if its agent is lost, instead of running again");
    run.add_option("--grace", run_.grace, "Seconds from SIGTERM to SIGKILL (default: 30)")
        ->check(CLI::Range(0.0, 1e9));
  }

  void AddFiles() {
    CLI::App& apply = Add(app_, "apply", "Submit the experiments in a YAML or JSON file",
                          [this] { return Apply(globals_, apply_); });
    apply.add_option("-f,--file", apply_.file, "The file, or - for standard input")->required();
    apply.add_option("--context", apply_.context, "A folder to use as the working directory");
    apply.add_flag("--follow", apply_.follow,
                   "Show progress until the end, and then the best trial");
    Add(app_, "validate", "Check files without a cluster", [this] { return Validate(words_); })
        .add_option("file", words_, "YAML or JSON files")
        ->required();
  }

  void AddViews() {
    CLI::App& list = Add(app_, "list", "List live and finished things",
                         [this] { return List(globals_, list_); });
    list.add_option("kind", list_.kind, "jobs, experiments, trials, checkpoints, agents or pools")
        ->required();
    list.add_option("ref", list_.reference, "Whose trials or checkpoints");
    list.add_option("--phase", list_.phases, "Only these phases, such as queued,running")
        ->delimiter(',')
        ->allow_extra_args(false);
    list.add_option("--pool", list_.pool, "Only in this pool");
    list.add_option("--owner", list_.owner, "Only this user's");
    list.add_option("--label", list_.label, "Only with this label");
    list.add_flag("--deleted", list_.deleted, "Also checkpoints that were cleaned up");
    Add(app_, "show", "Describe a job or an experiment", [this] { return Show(globals_, word_); })
        .add_option("ref", word_, kReference)
        ->required();
    CLI::App& logs =
        Add(app_, "logs", "Print a job's output", [this] { return Logs(globals_, logs_); });
    logs.add_option("ref", logs_.reference, kReference)->required();
    logs.add_flag("-f,--follow", logs_.follow, "Go on until it has finished");
    logs.add_option("--rank", logs_.rank, "Only this task's");
    CLI::App& metrics = Add(app_, "metrics", "Print the metrics that a job reported",
                            [this] { return Metrics(globals_, word_, second_); });
    metrics.add_option("ref", word_, "Such as job/12")->required();
    metrics.add_option("--group", second_, "Only one group")
        ->check(CLI::IsMember({"training", "validation"}));
    Add(app_, "why", "Say why a job is waiting, or how it ended",
        [this] { return Why(globals_, word_); })
        .add_option("ref", word_, kReference)
        ->required();
    CLI::App& wait = Add(app_, "wait", "Wait until all have finished; exit 0 if all completed",
                         [this] { return Wait(globals_, wait_); });
    wait.add_option("ref", wait_.references, kReference)->required();
    wait.add_option("--timeout", wait_.timeout, "Give up after this many seconds")
        ->check(CLI::NonNegativeNumber);
    wait.add_flag("--progress", wait_.progress,
                  "Show how searches advance, and then the best trial");
    CLI::App& checkpoint = *app_.add_subcommand("checkpoint", "Download a checkpoint")
                                ->footer("")
                                ->require_subcommand(1);
    CLI::App& download = Add(checkpoint, "download", "Copy a checkpoint to this machine",
                             [this] { return DownloadCheckpoint(globals_, word_, second_); });
    download
        .add_option("which", word_,
                    "Its identifier, a job for its latest, or an experiment for its best")
        ->required();
    download.add_option("folder", second_, "A new or empty folder (default: its identifier)");
  }

  void AddControls() {
    for (const auto& [verb, help] :
         {std::pair("pause", "Stop the tasks and free their slots, until resume"),
          {"resume", "Queue what was paused, to go on from its latest checkpoint"},
          {"kill", "Cancel for good"}}) {
      Add(app_, verb, help, [this, verb = verb] { return Control(globals_, verb, words_); })
          .add_option("ref", words_, kReference)
          ->required();
    }
    CLI::App& set = Add(app_, "set", "Change the priority or weight of a job or an experiment",
                        [this] { return Set(globals_, word_, priority_, weight_); });
    set.add_option("ref", word_, kReference)->required();
    set.add_option("--priority", priority_, "From 1 (most urgent) to 99");
    set.add_option("--weight", weight_, "Its claim in fair share");
  }

  CLI::App app_{"Drover shares a GPU cluster among a team.", "drover"};
  std::function<Outcome()> chosen_;
  Globals globals_;
  UpOptions up_;
  RunOptions run_;
  ApplyOptions apply_;
  WaitOptions wait_;
  ListOptions list_;
  LogsOptions logs_;
  // The arguments of commands that have only a few.
  std::string word_;
  std::string second_;
  std::vector<std::string> words_;
  std::optional<int> priority_;
  std::optional<double> weight_;
};

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) {
  int code = drover::cli::CommandLine().Main({argv + 1, argv + argc});
  if (!std::cout.flush()) {
    std::cerr << "drover: cannot write to standard output\n";
    code = 1;
  }
  // A thread may be waiting for a signal, and gRPC's orderly shutdown only costs time.
  std::_Exit(code);
}
