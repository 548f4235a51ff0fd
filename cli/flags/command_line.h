#pragma once

#include <CLI/CLI.hpp>

#include <any>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands/commands.h"

// How the commands' flags are spelled, and their help.
namespace drover::cli {

inline constexpr char kReferenceHelp[] = "Such as job/12, experiment/3 or tfjob/mnist";

struct CommandLine {
  // Declares a command, at the top or within a group.
  CLI::App& Add(const char* name, const char* help, std::function<Outcome()> run) {
    return Add(app, name, help, std::move(run));
  }
  CLI::App& Add(CLI::App& group, const char* name, const char* help, std::function<Outcome()> run) {
    return *group.add_subcommand(name, help)->footer("")->callback([this, run = std::move(run)] {
      selected = run;
    });
  }
  CLI::App& AddGroup(const char* name, const char* help) {
    return *app.add_subcommand(name, help)->footer("")->require_subcommand(1);
  }

  // Returns new storage for flag values, which lives as long as this CommandLine.
  template <typename Value>
  Value& NewValue() {
    return std::any_cast<Value&>(values.emplace_back(Value()));
  }

  CLI::App app{"Drover shares a GPU cluster among a team.", "drover"};
  Globals globals;
  // What comes before "--".
  std::vector<std::string> words;
  // What follows "--". It is never interpreted.
  std::vector<std::string> command;
  // The subcommands that accept words after "--".
  std::vector<const CLI::App*> accept_command;
  // Runs the subcommand that was parsed.
  std::function<Outcome()> selected;
  std::deque<std::any> values;
};

// Returns the options that the command itself declares. From version 2.7, CLI11's own list also has
// those of the command's parents.
inline std::vector<const CLI::Option*> OwnOptions(const CLI::App& command) {
  std::vector<const CLI::Option*> options = command.get_options();
  for (const CLI::App* parent = command.get_parent(); parent != nullptr;
       parent = parent->get_parent()) {
    for (const CLI::Option* inherited : parent->get_options()) std::erase(options, inherited);
  }
  return options;
}

// Adds the flags that run and the interactive commands share. Call it last, because it begins a
// help group that later flags would join.
void AddJobFlags(CLI::App& command, RunOptions& options);

// Adds the flags that select jobs and experiments.
void AddFilterFlags(CLI::App& command, FilterOptions& options);
// Adds --slots and --nodes, and returns the latter.
CLI::Option* AddSlotFlags(CLI::App& command, RunOptions& options);

// Each declares the commands of one file in this folder.
void AddSubmitting(CommandLine& line);
void AddResearch(CommandLine& line);
void AddArena(CommandLine& line);
void AddInteractive(CommandLine& line);
void AddViews(CommandLine& line);
void AddControls(CommandLine& line);
void AddOperating(CommandLine& line);
void AddAccess(CommandLine& line);
void AddWorkspaces(CommandLine& line);
void AddManual(CommandLine& line);

}  // namespace drover::cli
