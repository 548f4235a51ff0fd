// Commands that submit work.

#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "cli/flags/command_line.h"
#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::cli {
namespace {

void AddSchedulingFlags(CLI::App& command, SchedulingOptions& options) {
  command
      .add_option("--secret", options.secrets,
                  "One of drover secret list, as the variable of its name")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--no-keep-files", options.discard_files,
                   "Do not keep what it writes in its working directory");
  command
      .add_option("--input", options.inputs,
                  "NAME=REF: wait for that job, and have its files in ./NAME")
      ->allow_extra_args(false);
  command.add_option("--requirements", options.requirements,
                     "A requirements file, which each node installs once");
  command.add_option("--setup", options.setup,
                     "A shell command that each node runs once beforehand");
  command.option_defaults()->group("Scheduling");
  command.add_option("--queue", options.queue, "The pool's queue (default: default)");
  command.add_option("--time-limit", options.time_limit,
                     "Fail after running this long, such as 2h; it may then start sooner");
  command
      .add_option("--on-time-limit", options.on_time_limit,
                  "With requeue, it is stopped and queued again instead")
      ->check(CLI::IsMember({"fail", "requeue"}));
  command.add_option("--signal", options.signal, "Warn it of its time limit, such as USR1@120s");
  command.add_option("--stall-timeout", options.stall_timeout,
                     "Stop it after this long without progress, and restart it if --max-restarts "
                     "allows. 0 is never.");
  command.add_option("--idle-timeout", options.idle_timeout,
                     "Pause it after this long unused. 0 is never.");
  command
      .add_option("--after", options.after,
                  "Start once this has completed. With any:REF it may end in any way, and with "
                  "failed:REF it must fail.")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--gpu-model", options.gpu_models, "Any of these, such as A100,H100 or 1g.10gb")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--node-selector", options.node_selectors,
                  "Agent labels it needs: KEY=A|B, KEY!=A, KEY, !KEY, KEY>N or KEY<N")
      ->allow_extra_args(false);
  command
      .add_option("--prefer", options.preferences,
                  "Agent labels it would rather have, in the same form")
      ->allow_extra_args(false);
  for (const ConstraintFlag& flag : kConstraintFlags)
    command.add_option(flag.name, options.constraints[flag.name], flag.help)
        ->allow_extra_args(false);
  command.add_option("--tolerate", options.tolerations, "A taint, as KEY[=VALUE], or * for all")
      ->allow_extra_args(false);
  command
      .add_option("--resource", options.resources, "NAME=COUNT of something that agents declare")
      ->delimiter(',')
      ->allow_extra_args(false);
}

// The user's command needs no "--" before it, as long as no word could belong to one of Drover's
// flags.
absl::Status CheckPositionalCommand(const CommandLine& line,
                                    const std::vector<std::string>& words) {
  if (words.empty()) return absl::OkStatus();
  if (!line.command.empty())
    return Invalid(Quote(words.front()),
                   " is before --, and belongs to no flag; repeat a flag for each value");
  const auto [last, unmatched] =
      std::mismatch(line.words.rbegin(), line.words.rend(), words.rbegin(), words.rend());
  if (unmatched != words.rend())
    return Invalid(
        *std::find_if(last, line.words.rend() - 1,
                      [](const std::string& word) { return word.starts_with('-'); }),
        " follows the command; put Drover's flags first, and then -- before the command");
  const auto& order = line.app.get_subcommand("run")->parse_order();
  const auto first = std::ranges::find_if(order, &CLI::Option::get_positional);
  if (first == order.begin() || (*std::prev(first))->get_expected_max() <= 1)
    return absl::OkStatus();
  // A value of these three flags can be told from a program's name.
  const std::string flag = (*std::prev(first))->get_name();
  if ((flag == "--env" || flag == "--mount" || flag == "--port") &&
      !RE2::FullMatch(words.front(), R"(.*[=:].*|[A-Z\d_]+)"))
    return absl::OkStatus();
  return Invalid(Quote(words.front()), " may be the command, or another value of ", flag,
                 "; repeat the flag for each value, and put -- before the command");
}

void AddRun(CommandLine& line) {
  auto& options = line.NewValue<RunOptions>();
  CLI::App& run =
      line.Add("run", "Run a command, show its output and exit with its code", [&]() -> Outcome {
        RETURN_IF_ERROR(CheckPositionalCommand(line, options.command));
        if (options.command.empty()) options.command = line.command;
        return Run(line.globals, options);
      });
  run.footer("  drover run --slots 2 --image pytorch/pytorch --context . -- python train.py");
  run.add_option("command", options.command, "The command, after --");
  CLI::Option* nodes = AddSlotFlags(run, options);
  CLI::Option* array = run.add_option("--array", options.array,
                                      "Submit this many jobs, each with its DROVER_ARRAY_INDEX")
                           ->check(CLI::Range(1, limits::kArraySize));
  run.add_option("--max-concurrent", options.max_concurrent,
                 "Run at most this many of the array's jobs at once")
      ->check(CLI::Range(1, limits::kArraySize))
      ->needs(array);
  run.add_option("--replicas", options.replicas,
                 "Run this many tasks together, each with its DROVER_RANK")
      ->check(CLI::Range(1, limits::kTasksPerJob))
      ->excludes(nodes);
  run.add_option("--metric", options.metric, "Find this metric in the output, as a sweep does");
  line.accept_command.push_back(&run);
  AddJobFlags(run, options);
}

}  // namespace

CLI::Option* AddSlotFlags(CLI::App& command, RunOptions& options) {
  command.add_option(
      "--slots,--gpus", options.slots,
      "GPUs or CPU slots: part of one, such as 0.25, or more than an agent has (default: 1)");
  return command
      .add_option("--nodes", options.nodes, "Divide the slots evenly among this many agents")
      ->check(CLI::Range(1, limits::kTasksPerJob));
}

void AddJobFlags(CLI::App& command, RunOptions& options) {
  command.add_option("--image", options.image,
                     "A container image; without one it runs on the agent's host");
  command.add_flag("--image-entrypoint", options.image_entrypoint,
                   "Run the image's ENTRYPOINT, with the command as its arguments");
  command.add_option("--context", options.context, "A folder to use as the working directory");
  command.add_flag("-d,--detach", options.detach, "Print the new references, and do not wait");
  command.add_option("--workspace", options.workspace, "The workspace (default: default)");
  command.add_option("--pool", options.pool, "The resource pool");
  command.add_option("--priority", options.priority, "From 1 (most urgent) to 99")
      ->check(CLI::Range(1, 99));
  command.add_option("--weight", options.weight, "Its claim in fair share")
      ->check(CLI::PositiveNumber);
  command.add_flag("--preemptible", options.preemptible,
                   "Let the scheduler stop it and run it again later");
  command.add_option("--cpus", options.cpus, "CPUs to reserve, and the limit")
      ->check(CLI::Range(0.01, 1e6));
  command.add_option("--memory", options.memory, "Memory to reserve, and the limit, such as 8GiB");
  command.add_option("--shm-size", options.shm_size, "The size of the container's /dev/shm");
  command.add_option("-e,--env", options.variables, "NAME=VALUE, or NAME to pass on yours")
      ->allow_extra_args(false);
  command.add_option("--mount", options.mounts, "HOST_PATH:CONTAINER_PATH[:ro]")
      ->allow_extra_args(false);
  command.add_option("--user", options.user, "UID:GID to run as");
  command.add_option("--name", options.name, "A name to list it by");
  command.add_option("--label", options.labels, "A label to filter by")->allow_extra_args(false);
  command.add_option("--max-restarts", options.max_restarts,
                     "Run it again this often if it fails (default: 0)");
  command.add_flag("--no-requeue", options.no_requeue,
                   "Fail if its agent is lost, instead of running again");
  command.add_option("--grace", options.grace, "Seconds from SIGTERM to SIGKILL (default: 30)")
      ->check(CLI::Range(0.0, 1e9));
  command
      .add_option("--port", options.ports,
                  "A port of its own to reach in a browser, through drover open")
      ->check(CLI::Range(1, 65535))
      ->allow_extra_args(false);
  AddSchedulingFlags(command, options.scheduling);
}

void AddSubmitting(CommandLine& line) {
  AddRun(line);
  auto& options = line.NewValue<ApplyOptions>();
  auto& words = line.NewValue<std::vector<std::string>>();
  CLI::App& apply = line.Add("apply", "Submit the experiments and manifests in a YAML or JSON file",
                             [&] { return Apply(line.globals, options); });
  apply.add_option("-f,--file", options.file, "The file, or - for standard input")->required();
  apply.add_option("--context", options.context, "A folder to use as the working directory");
  apply.add_flag("--follow", options.follow,
                 "Show progress until the end, and then the best trial");
  apply.add_option("-n,--namespace", options.workspace, "For manifests that name none");
  apply.add_flag("--paused", options.paused, "Experiments begin paused");
  apply.add_flag("--determined", options.determined, "Their code uses Determined's Python package");
  apply.add_flag("--dry-run", options.dry_run, "Show the resulting jobs, and change nothing");
  AddSchedulingFlags(apply, options.scheduling);
  line.Add("validate", "Check files without a cluster", [&] { return Validate(words); })
      .add_option("file", words, "YAML or JSON files")
      ->required();
}

}  // namespace drover::cli
