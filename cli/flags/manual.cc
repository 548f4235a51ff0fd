// The manual page and shell completion, which both follow from the flags.

#include "common/config/manual.h"

#include <absl/strings/str_join.h>

#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "cli/flags/command_line.h"

namespace drover::cli {
namespace {

// Adds the command and all its visible subcommands to `commands`, by full name.
void CollectCommands(const CLI::App& command, const std::string& name,
                     std::map<std::string, const CLI::App*>& commands) {
  commands[name] = &command;
  for (const CLI::App* subcommand : command.get_subcommands({})) {
    if (!subcommand->get_group().empty())
      CollectCommands(*subcommand, name + " " + subcommand->get_name(), commands);
  }
}

void PrintCompletion(const std::map<std::string, const CLI::App*>& commands) {
  std::cout << "declare -gA _drover_words=(\n";
  for (const auto& [name, command] : commands) {
    std::vector<std::string> words;
    for (const CLI::App* subcommand : command->get_subcommands({})) {
      if (!subcommand->get_group().empty()) words.push_back(subcommand->get_name());
    }
    for (const CLI::Option* option : OwnOptions(*command)) {
      for (const std::string& flag : option->get_lnames()) words.push_back("--" + flag);
    }
    std::cout << "  ['" << name << "']='" << absl::StrJoin(words, " ") << "'\n";
  }
  std::cout << R"sh()
_drover() {
  local command=drover word
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ ${_drover_words["$command $word"]-} ]] && command+=" $word"
  done
  mapfile -t COMPREPLY < <(compgen -W "${_drover_words[$command]}" -- "${COMP_WORDS[COMP_CWORD]}")
}
complete -o default -F _drover drover
)sh";
}

void PrintManual(const std::map<std::string, const CLI::App*>& commands) {
  ManualPage page("drover", 1, "share a GPU cluster among a team");
  for (const auto& [name, command] : commands) {
    page.Section(name);
    page.Paragraph(command->get_description());
    for (const CLI::Option* option : OwnOptions(*command)) {
      if (option != command->get_help_ptr())
        page.Item(option->get_name(true, true), option->get_description());
    }
  }
  std::cout << page.text();
}

}  // namespace

void AddManual(CommandLine& line) {
  const auto printer = [&line](auto print) {
    return [&line, print] {
      std::map<std::string, const CLI::App*> commands;
      CollectCommands(line.app, "drover", commands);
      print(commands);
      return 0;
    };
  };
  line.Add("completion", "Print Bash's completion script", printer(PrintCompletion));
  line.Add("manual", "Print the manual page", printer(PrintManual)).group("");
}

}  // namespace drover::cli
