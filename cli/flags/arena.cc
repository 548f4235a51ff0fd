// drover submit, with Arena's flags.

#include <string>

#include "cli/flags/command_line.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::cli {
namespace {

// Declares the flags of one `drover submit` subcommand, with their defaults.
struct ArenaFlags {
  CLI::Option* Value(const std::string& name, const std::string& help,
                     const std::string& default_value = "", const std::string& letter = "") const {
    return command.add_option(letter + "--" + name, options.values[name] = default_value, help)
        ->capture_default_str();
  }
  void Count(const std::string& name, const std::string& help, int default_value = 0,
             int max_value = limits::kPodsPerJob) const {
    command.add_option("--" + name, options.counts[name] = default_value, help)
        ->check(CLI::Range(0, max_value))
        ->capture_default_str();
  }
  void List(const std::string& name, const std::string& help,
            const std::string& letter = "") const {
    command.add_option(letter + "--" + name, options.lists[name], help)->allow_extra_args(false);
  }
  void Switch(const std::string& name, const std::string& help) const {
    command.add_flag("--" + name, options.switches[name], help);
  }
  void Group(const char* name) const { command.option_defaults()->group(name); }

  CLI::App& command;
  ArenaOptions& options;
};

void AddCommonArenaFlags(const ArenaFlags& flags) {
  flags.command.add_option("command", flags.options.command, "What the shell runs");
  flags.Value("name", "The job's name")->required();
  flags.command.add_option("-n,--namespace", flags.options.apply.workspace, "Its workspace");
  flags.Value("image", "The image of every role");
  flags.Value("image-pull-policy", "Always, IfNotPresent or Never", "Always");
  flags.List("image-pull-secret", "A secret with a registry's login");
  flags.Count("workers", "How many workers", 1);
  flags.Count("gpus", "GPUs for each worker");
  flags.List("device", "NAME=COUNT of something else for each task");
  flags.Switch("rdma", "One rdma/hca for each task, and leave to lock memory");
  flags.Value("shell", "What runs the command", "sh");
  flags.Value("working-dir", "Where it starts", "/root");
  flags.List("env", "NAME=VALUE", "-e,");
  flags.List("label", "KEY=VALUE", "-l,");
  flags.List("annotation", "KEY=VALUE", "-a,");
  flags.command.add_flag("--dry-run", flags.options.apply.dry_run,
                         "Show the resulting job, and change nothing");
  flags.command.add_flag("--print", flags.options.print, "Print the manifests, without a cluster");

  flags.Group("Scheduling");
  flags.List("selector", "KEY=VALUE that agents must have");
  flags.List("toleration", "KEY[=VALUE][:EFFECT][,OPERATOR], or all");
  flags.Value("priority", "A priority class", "", "-p,");
  flags.command.add_option("--queue", flags.options.apply.scheduling.queue, "The pool's queue");
  flags.Switch("gang", "Start all tasks together, as every job does");
  flags.Count("retry", "Restart after a failure this often");
  flags.Value("running-timeout", "Fail after running this long, such as 2h");
  flags.Value("starting-timeout", "Fail if a task has not started in this time");
  flags.Value("ttl-after-finished", "Free its name this long after it has finished");
  flags.Value("clean-task-policy", "With None, tasks that still run outlive the job", "Running");

  flags.Group("Files");
  flags.List("data", "CLAIM:PATH", "-d,");
  flags.List("data-dir", "HOST_PATH[:PATH]");
  flags.List("config-file", "LOCAL_FILE:PATH");
  flags.Value("share-memory", "The size of /dev/shm", "2Gi");
  flags.Value("sync-mode", "Fetch code into WORKING_DIR/code first")
      ->check(CLI::IsMember({"git", "rsync"}));
  flags.Value("sync-source", "The repository, or rsync's source");
  flags.Value("sync-image",
              "An image of git-sync, or one with rsync (default: the job's, with git or rsync)");
  flags.Switch("tensorboard", "Run a TensorBoard beside the job");
  flags.Value("tensorboard-image", "Its image (default: the job's)");
  flags.Value("logdir", "What it reads", "/training_logs");

  flags.Group("Cron");
  CLI::Option* schedule = flags.Value("schedule", "Make a cron with this schedule");
  flags.Value("time-zone", "The schedule's (default: UTC)")->needs(schedule);
  flags.Value("concurrency-policy", "Allow, Forbid or Replace", "Allow")->needs(schedule);
  flags.Value("deadline", "No firing after this time, such as 2030-01-31T18:00:00Z")
      ->needs(schedule);
  flags.Value("history-limit", "How many finished jobs keep their names", "10")->needs(schedule);
  flags.Switch("suspend", "Submit it paused");
  flags.Group("Roles");
}

void AddTfFlags(const ArenaFlags& flags) {
  flags.Count("ps", "How many parameter servers");
  flags.Count("ps-gpus", "GPUs for each");
  flags.Switch("chief", "Add a chief");
  flags.Switch("evaluator", "Add an evaluator");
  flags.Value("role-sequence", "The order in which roles start, such as PS,Worker or p,w");
  flags.Value("success-policy", "What must succeed", "ChiefWorker")
      ->check(CLI::IsMember({"ChiefWorker", "AllWorkers"}));
  for (const std::string role : {"worker", "ps", "chief", "evaluator"}) {
    flags.Value(role + "-image", "Instead of --image");
    flags.Value(role + "-port", "The port that it listens on (default: 2222)");
    flags.List(role + "-selector", "Instead of --selector");
    for (const std::string resource : {"-cpu", "-memory"}) {
      flags.Value(role + resource, "What each requests");
      flags.Value(role + resource + "-limit", "What each may use (default: its request)");
    }
  }
}

}  // namespace

void AddArena(CommandLine& line) {
  CLI::App& group = line.AddGroup(
      "submit", "Submit a tfjob, pytorchjob or mpijob, or a cron of one, with Arena's flags");
  for (const std::string kind : {"tf", "pytorch", "mpi"}) {
    auto& options = line.NewValue<ArenaOptions>();
    options.kind = kind;
    CLI::App& command =
        line.Add(group, (kind + "job").c_str(), "Submit a job of this kind", [&]() -> Outcome {
          if (!options.command.empty() && !line.command.empty())
            return Invalid(Quote(options.command.front()), " is before --, and belongs to no flag");
          options.command.insert(options.command.end(), line.command.begin(), line.command.end());
          return SubmitArena(line.globals, options);
        });
    // There are so many flags that declaring them would slow down every other command.
    command.alias(kind)->preparse_callback([&](size_t /*arguments*/) {
      const ArenaFlags flags = {command, options};
      AddCommonArenaFlags(flags);
      if (options.kind == "tf") return AddTfFlags(flags);
      flags.Value("cpu", "CPUs for each worker");
      flags.Value("memory", "Memory for each worker");
      options.kind == "mpi"
          ? flags.Switch("mounts-on-launcher", "Give the launcher the data too")
          : void(flags.Value("nproc-per-node", "For torchrun: auto, cpu, gpu or a number"));
    });
  }
}

}  // namespace drover::cli
