// Commands that change submitted work.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/flags/command_line.h"
#include "common/base/limits.h"

namespace drover::cli {

void AddControls(CommandLine& line) {
  auto& argument = line.NewValue<std::string>();
  auto& names = line.NewValue<std::vector<std::string>>();
  auto& changes = line.NewValue<SetOptions>();
  auto& control = line.NewValue<ControlOptions>();
  for (const auto& [verb, help] :
       {std::pair("pause", "Stop the tasks and free their slots, until resume"),
        {"resume", "Queue what was paused, to go on from its latest checkpoint"},
        {"restart", "Run a job's tasks again, without using up a restart"},
        {"complete", "Stop a job's tasks, and count it as completed"},
        {"kill", "Cancel for good"}}) {
    CLI::App& command = line.Add(verb, help, [&, verb = verb] {
      control.verb = verb;
      return Control(line.globals, control);
    });
    const bool takes_filters = command.get_name() != "restart" && command.get_name() != "complete";
    command
        .add_option("ref", control.references,
                    "Such as job/12, array/12, experiment/3 or tfjob/mnist")
        ->required(!takes_filters);
    if (takes_filters) AddFilterFlags(command, control.filter);
    if (command.get_name() != "restart") continue;
    CLI::Option* role = command.add_option("--role", control.role, "Only this role's");
    command.add_option("--replica", control.replica, "Only this one of them, from 0")->needs(role);
  }
  auto& file = line.NewValue<std::string>();
  auto& more_trials = line.NewValue<int64_t>();
  CLI::App& continue_command = line.Add(
      "continue",
      "Run a finished job or experiment again from its files and checkpoints, or add trials",
      [&] { return Continue(line.globals, argument, file, more_trials); });
  continue_command.add_option("ref", argument, "Such as job/12 or experiment/3")->required();
  continue_command.add_option("--trials", more_trials, "Add this many trials instead")
      ->check(CLI::Range(int64_t{1}, int64_t{limits::kLiveJobs}));
  continue_command.add_option("-f,--file", file,
                              "YAML to lay over its file, such as a later max_length");
  line.Add("delete", "Delete finished work with its logs and files, or an object",
           [&] { return Delete(line.globals, names); })
      .add_option("name", names,
                  "Such as job/12, experiment/3 or secret/login; tfjob/mnist cancels that job and "
                  "frees its name")
      ->required();
  CLI::App& set =
      line.Add("set", "Change the priority, weight or time limit of a job or an experiment",
               [&] { return Set(line.globals, changes); });
  set.add_option("ref", changes.reference, kReferenceHelp)->required();
  set.add_option("--priority", changes.priority, "From 1 (most urgent) to 99");
  set.add_option("--weight", changes.weight, "Its claim in fair share");
  set.add_option("--time-limit", changes.time_limit,
                 "Such as 4h, counted from the start of its run, or 0 for none")
      ->excludes("--priority", "--weight");
  set.add_option("--log-retention-days", changes.log_retention_days,
                 "How long its logs are kept after its end, or -1 for ever. It may have finished.")
      ->excludes("--priority", "--weight", "--time-limit");

  auto& options = line.NewValue<MoveOptions>();
  CLI::App& move =
      line.Add("move", "Move work within its queue, or to another queue, pool or project",
               [&] { return Move(line.globals, options); });
  move.add_option("ref", options.reference, kReferenceHelp)->required();
  move.add_option("--pool", options.pool, "To this pool");
  move.add_option("--queue", options.queue, "To this queue");
  move.add_option("--workspace", options.workspace, "A finished experiment: to this workspace");
  move.add_option("--project", options.project, "An experiment: to this project, or '' for none");
  CLI::App& place = *move.add_option_group("Place")->require_option(0, 1);
  place.add_flag("--front", options.front, "Before all its equals");
  place.add_flag("--back", options.back, "Behind all its equals");
  place.add_option("--before", options.before, "Just before this one, with its priority");
  place.add_option("--after", options.after, "Just behind this one, with its priority");
}

}  // namespace drover::cli
