// The manual page and shell completion, which both follow from the flags.

#include "common/config/manual.h"

#include <absl/strings/str_join.h>

#include <iostream>

#include "cli/flags/command_line.h"

namespace drover::cli {
namespace {

// The command, and every one below it, each with its full name.
void Gather(const CLI::App& command, const std::string& name,
            std::map<std::string, const CLI::App*>& all) {
  all[name] = &command;
  for (const CLI::App* below : command.get_subcommands({})) {
    if (!below->get_group().empty()) Gather(*below, name + " " + below->get_name(), all);
  }
}

void PrintCompletion(const std::map<std::string, const CLI::App*>& all) {
  std::cout << "declare -gA _drover_words=(\n";
  for (const auto& [name, command] : all) {
    std::vector<std::string> words;
    for (const CLI::App* below : command->get_subcommands({})) {
      if (!below->get_group().empty()) words.push_back(below->get_name());
    }
    for (const CLI::Option* option : command->get_options()) {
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

void PrintManual(const std::map<std::string, const CLI::App*>& all) {
  ManualPage page("drover", 1, "share a GPU cluster among a team");
  for (const auto& [name, command] : all) {
    page.Section(name);
    page.Paragraph(command->get_description());
    for (const CLI::Option* option : command->get_options()) {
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
      std::map<std::string, const CLI::App*> all;
      Gather(line.app, "drover", all);
      print(all);
      return 0;
    };
  };
  line.Add("completion", "Print Bash's completion script", printer(PrintCompletion));
  line.Add("manual", "Print the manual page", printer(PrintManual)).group("");
}

}  // namespace drover::cli
