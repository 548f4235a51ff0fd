// The drover command.

#include <absl/strings/match.h>
#include <re2/re2.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "cli/flags/command_line.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace drover::cli {
namespace {

// The result is never destroyed, since that only costs time.
CommandLine& NewCommandLine() {
  static auto& lines = *new std::deque<CommandLine>;
  CommandLine& line = lines.emplace_back();
  CLI::App& app = line.app;
  app.fallthrough();
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  app.set_version_flag("--version", "drover " DROVER_VERSION);
  app.add_option("--master", line.globals.master, "The master's gRPC address")
      ->type_name("HOST:PORT");
  app.add_option("-o,--output", line.globals.output, "How to print results")
      ->check(CLI::IsMember({"table", "json", "csv"}));
  app.footer(
      "The cluster is the one in --master, DROVER_MASTER or the file DROVER_CONFIG, and\n"
      "otherwise that of your login, or the local one. DROVER_TOKEN overrides the file's token.\n\n"
      "  drover up --detach\n  drover run -- echo hello\n"
      "  drover sweep --param lr=log:1e-5:1e-1 --metric val_loss --context . -- python train.py "
      "--lr {{lr}}");
  return line;
}

// Declaring every command takes a fifth of the time that a short one does. So if `first`, the first
// word, names one that scripts call often, most others are left out.
CommandLine& Declare(const std::string& first) {
  CommandLine& few = NewCommandLine();
  for (const auto add : {AddSubmitting, AddViews, AddControls}) {
    add(few);
    if (!few.app.get_subcommands([&](CLI::App* command) { return command->check_name(first); })
             .empty())
      return few;
  }
  CommandLine& all = NewCommandLine();
  for (const auto add : {AddSubmitting, AddResearch, AddArena, AddInteractive, AddViews,
                         AddControls, AddOperating, AddAccess, AddManual})
    add(all);
  return all;
}

int UnknownCommand(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  std::cerr << "drover: unknown command " << Quote(word) << Suggestion(word, names) << '\n';
  return 2;
}

bool PrintsTable(const CLI::App& app) {
  const CLI::App* command = &app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  return std::set<std::string>{"audit", "compare",  "list", "ls",   "metrics",
                               "show",  "simulate", "top",  "usage"}
      .contains(command->get_name());
}

// Rejects values that the parser accepted but that the user probably did not mean.
absl::Status CheckValues(const CommandLine& line) {
  const CLI::App* command = &line.app;
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  const auto find_flag = [&](const std::string& word) -> const CLI::Option* {
    if (!word.starts_with('-')) return nullptr;
    const CLI::Option* option = command->get_option_no_throw(word);
    return option != nullptr ? option : line.app.get_option_no_throw(word);
  };
  // An empty filter would select everything.
  const bool refuses_empty =
      command->get_option_no_throw("--context") != nullptr ||
      (command->get_option_no_throw("--mine") != nullptr && command->get_name() != "list");
  for (size_t at = 0; at + 1 < line.words.size(); ++at) {
    const CLI::Option* flag = find_flag(line.words[at]);
    if (flag == nullptr || flag->get_items_expected_min() == 0) continue;
    // An unset shell variable leads to either case: the next flag taken as the value, or an empty
    // value.
    if (const std::string& value = line.words[++at];
        find_flag(value) != nullptr || (refuses_empty && value.empty()))
      return Invalid(flag->get_name(), ": its value is missing");
  }
  for (const CLI::Option* option : command->get_options()) {
    if (option->empty() || !absl::StrContains(option->get_type_name(), "INT")) continue;
    for (const std::string& value : option->results()) {
      // A number with a leading zero would be read as octal.
      if (static const RE2 kOctal(R"([-+]?0\w+)"); RE2::FullMatch(value, kOctal))
        return Invalid(option->get_name(), ": give ", Quote(value), " without the leading zero");
    }
  }
  return absl::OkStatus();
}

int Main(std::vector<std::string> words) {
  CommandLine& line = Declare(words.empty() ? "" : words.front());
  CLI::App& app = line.app;
  if (const auto dashes = std::ranges::find(words, "--"); dashes != words.end()) {
    line.command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  line.words = words;
  const std::string first = words.empty() ? "" : words.front();
  std::ranges::reverse(words);
  try {
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && !first.starts_with('-')) return UnknownCommand(app, first);
    if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr && line.command.empty() &&
        std::ranges::any_of(line.accept_command, &CLI::App::parsed)) {
      std::cerr << "drover: " << error.what()
                << "; put -- before a command that has flags of its own\n";
      return 2;
    }
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (!line.selected ||
      (!line.command.empty() && app.get_subcommands().front()->get_name() != "submit" &&
       std::ranges::none_of(line.accept_command, &CLI::App::parsed))) {
    std::cerr << app.help();
    return 2;
  }
  if (line.globals.csv() && !PrintsTable(app)) {
    std::cerr << "drover: this command prints no table, so it has no CSV\n";
    return 2;
  }
  if (const absl::Status checked = CheckValues(line); !checked.ok()) {
    std::cerr << "drover: " << checked.message() << '\n';
    return 2;
  }
  const Outcome outcome = line.selected();
  if (!outcome.ok()) std::cerr << "drover: " << outcome.status().message() << '\n';
  return outcome.value_or(1);
}

}  // namespace
}  // namespace drover::cli

int main(int argc, char** argv) {
  int code = drover::cli::Main({argv + 1, argv + argc});
  if (!std::cout.flush()) {
    std::cerr << "drover: cannot write to standard output\n";
    code = 1;
  }
  // A thread may be waiting for a signal, and gRPC's orderly shutdown only costs time.
  std::_Exit(code);
}
