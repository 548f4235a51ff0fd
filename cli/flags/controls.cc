// Commands that change submitted work.

#include "cli/flags/command_line.h"

namespace drover::cli {

void AddControls(CommandLine& line) {
  auto& word = line.Keep<std::string>();
  auto& words = line.Keep<std::vector<std::string>>();
  auto& priority = line.Keep<std::optional<int>>();
  auto& weight = line.Keep<std::optional<double>>();
  for (const auto& [verb, help] :
       {std::pair("pause", "Stop the tasks and free their slots, until resume"),
        {"resume", "Queue what was paused, to go on from its latest checkpoint"},
        {"kill", "Cancel for good"}}) {
    line.Add(verb, help, [&, verb = verb] { return Control(line.globals, verb, words); })
        .add_option("ref", words, kReference)
        ->required();
  }
  CLI::App& set = line.Add("set", "Change the priority or weight of a job or an experiment",
                           [&] { return Set(line.globals, word, priority, weight); });
  set.add_option("ref", word, kReference)->required();
  set.add_option("--priority", priority, "From 1 (most urgent) to 99");
  set.add_option("--weight", weight, "Its claim in fair share");

  auto& options = line.Keep<MoveOptions>();
  CLI::App& move = line.Add("move", "Move work within its queue, or to another queue or pool",
                            [&] { return Move(line.globals, options); });
  move.add_option("ref", options.reference, kReference)->required();
  move.add_option("--pool", options.pool, "To this pool");
  move.add_option("--queue", options.queue, "To this queue");
  CLI::App& place = *move.add_option_group("Place")->require_option(0, 1);
  place.add_flag("--front", options.front, "Before all its equals");
  place.add_flag("--back", options.back, "Behind all its equals");
  place.add_option("--before", options.before, "Just before this one, with its priority");
  place.add_option("--after", options.after, "Just behind this one, with its priority");
}

}  // namespace drover::cli
