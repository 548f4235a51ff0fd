// Commands that change nothing.

#include <string>
#include <utility>
#include <vector>

#include "cli/flags/command_line.h"

namespace drover::cli {

void AddViews(CommandLine& line) {
  auto& list_options = line.NewValue<ListOptions>();
  auto& logs_options = line.NewValue<LogsOptions>();
  auto& wait_options = line.NewValue<WaitOptions>();
  auto& argument = line.NewValue<std::string>();
  auto& destination = line.NewValue<std::string>();
  CLI::App& list = line.Add("list", "List live and finished things",
                            [&] { return List(line.globals, list_options); });
  list.add_option("kind", list_options.kind,
                  "jobs, experiments, trials, checkpoints, agents, instances, pools, queues, "
                  "objects, or a kind such as secrets")
      ->required();
  list.add_option("ref", list_options.reference, "Whose trials or checkpoints");
  list.add_option("--phase", list_options.phases, "Only these phases, such as queued,running")
      ->delimiter(',')
      ->allow_extra_args(false);
  list.add_option("--pool", list_options.pool, "Only in this pool");
  list.add_option("--queue", list_options.queue, "Only in this queue");
  list.add_option("--workspace", list_options.workspace, "Only in this workspace");
  list.add_option("--owner", list_options.owner, "Only this user's");
  list.add_option("--label", list_options.label, "Only with this label");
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
  for (const auto& [verb, help] : {std::pair("delete", "Delete them from storage"),
                                   {"pin", "Keep them from being deleted"},
                                   {"unpin", "Take the pin away"}}) {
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
