// Commands that change nothing.

#include <string>
#include <utility>
#include <vector>

#include "cli/flags/command_line.h"

namespace drover::cli {

void AddFilterFlags(CLI::App& command, FilterOptions& options) {
  CLI::Option* mine = command.add_flag("--mine", options.mine, "Only your own");
  command.add_option("--phase", options.phases, "Only these phases, such as queued,running")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--label", options.label, "Only with this label");
  command.add_option("--name", options.name, "Only with this in their name");
  command.add_option("--since", options.since,
                     "Only those submitted since a date, or a time ago such as 2h");
  command.add_option("--pool", options.pool, "Only in this pool");
  command.add_option("--queue", options.queue, "Only in this queue");
  command.add_option("--workspace", options.workspace, "Only in this workspace");
  command.add_option("--owner", options.owner, "Only this user's")->excludes(mine);
}

void AddViews(CommandLine& line) {
  auto& list_options = line.NewValue<ListOptions>();
  auto& logs_options = line.NewValue<LogsOptions>();
  auto& wait_options = line.NewValue<WaitOptions>();
  auto& argument = line.NewValue<std::string>();
  auto& destination = line.NewValue<std::string>();
  CLI::App& list = line.Add("list", "List live and finished things",
                            [&] { return List(line.globals, list_options); });
  list.add_option("kind", list_options.kind,
                  "jobs (the default), experiments, trials, checkpoints, agents, instances, pools, "
                  "queues, idle (jobs), objects, or a kind such as secrets")
      ->default_val("jobs");
  list.add_option("ref", list_options.reference,
                  "Whose trials or checkpoints, or an array for its jobs");
  AddFilterFlags(list, list_options.filter);
  list.add_option("--sort", list_options.sort, "By this column, such as name or ran");
  list.add_flag("--reverse", list_options.reverse, "In the opposite order");
  list.add_flag("--deleted", list_options.deleted,
                "Also checkpoints that were cleaned up, or are incomplete");
  line.Add("show", "Describe a job, an experiment or an object",
           [&] { return Show(line.globals, argument); })
      .add_option("ref", argument, kReferenceHelp)
      ->required();
  CLI::App& logs =
      line.Add("logs", "Print a job's output", [&] { return Logs(line.globals, logs_options); });
  logs.add_option("ref", logs_options.reference, kReferenceHelp)->required();
  logs.add_flag("-f,--follow", logs_options.follow, "Go on until it has finished");
  logs.add_option("-n,--tail", logs_options.tail, "Only the last so many lines")
      ->check(CLI::Range(0, 10'000'000));
  logs.add_option("--since", logs_options.since,
                  "Only since a date and time, or a time ago such as 10m");
  logs.add_flag("-t,--timestamps", logs_options.timestamps, "Put the time before each line");
  logs.add_option("--rank", logs_options.rank, "Only this task's");
  auto& metrics_options = line.NewValue<MetricsOptions>();
  CLI::App& metrics =
      line.Add("metrics", "Draw the metrics of a job, or of an experiment's best trial",
               [&] { return Metrics(line.globals, metrics_options); });
  metrics.add_option("ref", metrics_options.reference, kReferenceHelp)->required();
  metrics.add_option("--group", metrics_options.group, "Only one group")
      ->check(CLI::IsMember({"training", "validation"}));
  metrics.add_option("--name", metrics_options.name, "Only one metric, such as loss");
  metrics.add_flag("--log", metrics_options.logarithmic, "With a logarithmic scale");
  metrics.add_flag("--table", metrics_options.table, "Print every value instead");
  line.Add("top", "Show slots, GPU use and the queue, live until Ctrl-C",
           [&] { return Top(line.globals, argument); })
      .add_option("--pool", argument, "Only this pool");
  line.Add("why", "Say why a job is waiting, or how it ended",
           [&] { return Why(line.globals, argument); })
      .add_option("ref", argument, kReferenceHelp)
      ->required();
  line.Add("stacks", "Show what the processes of a running job are doing",
           [&] { return Stacks(line.globals, argument); })
      .add_option("ref", argument, "Such as job/12")
      ->required();
  CLI::App& wait = line.Add("wait", "Wait until all have finished; exit 0 if all completed",
                            [&] { return Wait(line.globals, wait_options); });
  wait.add_option("ref", wait_options.references, kReferenceHelp)->required();
  wait.add_option("--timeout", wait_options.timeout, "Give up after this many seconds")
      ->check(CLI::NonNegativeNumber);
  wait.add_flag("--progress", wait_options.progress,
                "Show how searches advance, and then the best trial");
  CLI::App& checkpoint = line.AddGroup("checkpoint", "Download, delete or keep checkpoints");
  CLI::App& download = line.Add(checkpoint, "download", "Copy a checkpoint to this machine", [&] {
    return DownloadCheckpoint(line.globals, argument, destination);
  });
  download
      .add_option("which", argument,
                  "Its identifier, a job for its latest, or an experiment for its best")
      ->required();
  download.add_option("folder", destination, "A new or empty folder (default: its identifier)");
  auto& ids = line.NewValue<std::vector<std::string>>();
  auto& globs = line.NewValue<std::vector<std::string>>();
  CLI::App& remove = line.Add(checkpoint, "delete", "Delete them from storage", [&] {
    return globs.empty() ? ControlCheckpoints(line.globals, "delete", ids)
                         : PruneCheckpoints(line.globals, ids, globs);
  });
  remove.add_option("id", ids, "From drover list checkpoints")->required();
  remove.add_option("--files", globs, "Only the files that match, such as '**/optimizer*'")
      ->type_name("GLOB")
      ->allow_extra_args(false);
  for (const auto& [verb, help] :
       {std::pair("pin", "Keep them from being deleted"), {"unpin", "Take the pin away"}}) {
    line.Add(checkpoint, verb, help,
             [&, verb = verb] { return ControlCheckpoints(line.globals, verb, ids); })
        .add_option("id", ids, "From drover list checkpoints")
        ->required();
  }

  auto& recursive = line.NewValue<bool>();
  constexpr char kSourceHelp[] =
      "Such as job/12:out/model.pt, or experiment/3 for its best trial's";
  CLI::App& files = line.Add("ls", "List the files that a job has written",
                             [&] { return ListFiles(line.globals, argument, recursive); });
  files.add_option("source", argument, kSourceHelp)->required();
  files.add_flag("-R,--recursive", recursive, "Also what is in folders");
  CLI::App& copy = line.Add("cp", "Copy a job's files to this machine, as cp -r does",
                            [&] { return CopyFiles(line.globals, argument, destination); });
  copy.add_option("source", argument, kSourceHelp)->required();
  copy.add_option("destination", destination, "A folder to put it in, or its new name")->required();
  copy.add_flag("-r,-R,--recursive")->description("Folders are always copied whole");
}

}  // namespace drover::cli
