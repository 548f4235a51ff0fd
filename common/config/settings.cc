#include "common/config/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include <algorithm>
#include <iostream>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/config/manual.h"
#include "common/os/file.h"

namespace drover {
namespace {

using FlagValues = std::map<std::string, std::string>;

std::string FlagOf(const Schema::Leaf& leaf) {
  return "--" + absl::StrReplaceAll(absl::StrJoin(leaf.path, "-"), {{"__", ""}, {"_", "-"}});
}

// Returns the name of the variable that sets `key`, if any does. Drover's prefix takes precedence
// over Determined's.
std::optional<std::string> VariableFor(const std::string& key) {
  for (const char* prefix : {"DROVER_", "DET_"}) {
    std::string name = prefix + absl::AsciiStrToUpper(key);
    if (getenv(name.c_str()) != nullptr) return name;
  }
  return std::nullopt;
}

constexpr char kLayersHelp[] =
    "A key of the file, such as log.level, is also the variable DROVER_LOG_LEVEL and\n"
    "the flag --log-level. Flags override variables, which override the file.";

std::vector<ProgramFlag> AllFlags(const Program& program, const std::vector<Schema::Leaf>& leaves) {
  std::vector<ProgramFlag> flags = {
      {"--config-file", "FILE", "The settings file. The default is " + program.default_file + "."},
      {"--check", "", "Print the effective settings with secrets hidden, or every error."},
      {"--reference", "", "Print a table of all keys, in Markdown."},
      {"--manual", "", "Print the manual page, in roff."},
      {"--version", "", "Print the version."},
      {"--help", "", "Print this text."}};
  flags.insert(flags.end(), program.flags.begin(), program.flags.end());
  for (const Schema::Leaf& leaf : leaves) {
    const bool unsupported =
        leaf.help.starts_with("Draws a warning") || leaf.help.starts_with("An error");
    flags.push_back(
        {FlagOf(leaf), leaf.structured ? "YAML" : "VALUE", unsupported ? "" : leaf.help});
  }
  return flags;
}

absl::StatusOr<FlagValues> ParseFlags(const std::vector<ProgramFlag>& known,
                                      const std::vector<std::string>& words) {
  FlagValues values;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::vector<std::string> parts = absl::StrSplit(words[i], absl::MaxSplits('=', 1));
    const auto flag = std::ranges::find(known, parts[0], &ProgramFlag::name);
    if (flag == known.end()) {
      std::vector<std::string> names;
      std::ranges::transform(known, std::back_inserter(names), &ProgramFlag::name);
      return Invalid("unknown flag ", Quote(parts[0]), Suggestion(parts[0], names));
    }
    if (flag->value.empty()) {
      if (parts.size() == 2) return Invalid(flag->name, " takes no value");
      values[flag->name] = "";
    } else if (parts.size() == 2 || i + 1 < words.size()) {
      values[flag->name] = parts.size() == 2 ? parts[1] : words[++i];
    } else {
      return Invalid(flag->name, " needs a value");
    }
  }
  return values;
}

void PrintHelp(const Program& program, const std::vector<ProgramFlag>& flags) {
  std::cout << program.summary << "\n\nUsage: " << program.name << " [FLAG]...\n\n";
  for (const ProgramFlag& flag : flags) {
    if (flag.help.empty()) continue;
    std::cout << absl::StrFormat("  %s %s\n      %s\n", flag.name, flag.value, flag.help);
  }
  std::cout << '\n' << kLayersHelp << '\n';
}

std::string ManualOf(const Program& program, const Schema& schema) {
  ManualPage page(program.name, 8, program.summary);
  page.Section("OPTIONS");
  for (const ProgramFlag& flag : AllFlags(program, {}))
    page.Item(flag.name + " " + flag.value, flag.help);
  page.Section("SETTINGS");
  page.Paragraph(kLayersHelp);
  for (const Schema::Entry& entry : schema.Entries()) {
    page.Item(entry.path,
              entry.help + (entry.default_value.empty()
                                ? ""
                                : " The default is " + entry.default_value.dump() + "."));
  }
  return page.text();
}

void Override(Node& root, const Schema::Leaf& leaf, const std::string& source,
              const std::string& text, Diagnostics& diagnostics) {
  const Position at = {std::make_shared<const std::string>(source)};
  if (!IsText(text)) return diagnostics.Error(at, "", "this is not UTF-8 text");
  Node* node = &root;
  for (const std::string& key : leaf.path) {
    if (node->kind == Node::Kind::kNull) node->kind = Node::Kind::kMap;
    if (node->kind != Node::Kind::kMap) return;  // The schema reports the file's mistake.
    if (node->Find(key) == nullptr) node->children.push_back({.key = key, .at = at});
    node = &*std::ranges::find(node->children, key, &Node::key);
  }
  *node = {.kind = Node::Kind::kScalar, .at = at, .text = text, .quoted = true};
  if (leaf.structured) {
    std::vector<Node> documents = ParseYaml(text, source, diagnostics);
    *node = documents.empty() ? Node{} : std::move(documents.front());
  }
  node->key = leaf.path.back();
}

}  // namespace

absl::StatusOr<Json> ReadLayers(const Program& program, const Schema& schema,
                                const FlagValues& flags) {
  std::string path = Exists(program.default_file) ? program.default_file : "";
  if (const auto variable = VariableFor("config_file")) path = getenv(variable->c_str());
  if (flags.contains("--config-file")) path = flags.at("--config-file");

  Diagnostics diagnostics;
  Node root = {.kind = Node::Kind::kMap};
  if (!path.empty()) {
    ASSIGN_OR_RETURN(root, ReadSettingsFile(path, diagnostics));
  }
  for (const Schema::Leaf& leaf : schema.Leaves()) {
    if (FlagOf(leaf) == "--config-file") continue;
    if (const auto flag = flags.find(FlagOf(leaf)); flag != flags.end()) {
      Override(root, leaf, flag->first, flag->second, diagnostics);
    } else if (const auto variable = VariableFor(absl::StrJoin(leaf.path, "_"))) {
      Override(root, leaf, *variable, getenv(variable->c_str()), diagnostics);
    }
  }
  Json settings = schema.Read(Cursor(root, diagnostics, /*lenient=*/true));
  for (const std::string& warning : diagnostics.warnings()) std::cerr << warning << '\n';
  RETURN_IF_ERROR(diagnostics.status());
  return settings;
}

Invocation ReadSettings(const Program& program, const Schema& schema, int argc, char** argv) {
  const std::vector<ProgramFlag> known = AllFlags(program, schema.Leaves());
  const absl::StatusOr<FlagValues> flags = ParseFlags(known, {argv + 1, argv + argc});
  if (!flags.ok()) {
    std::cerr << program.name << ": " << flags.status().message() << '\n';
    return {.exit_code = 1};
  }
  if (flags->contains("--help")) {
    PrintHelp(program, known);
    return {.exit_code = 0};
  }
  if (flags->contains("--reference") || flags->contains("--manual")) {
    std::cout << (flags->contains("--manual") ? ManualOf(program, schema)
                                              : MarkdownReference(schema));
    return {.exit_code = 0};
  }
  if (flags->contains("--version")) {
    std::cout << program.name << " " DROVER_VERSION "\n";
    return {.exit_code = 0};
  }
  absl::StatusOr<Json> settings = ReadLayers(program, schema, *flags);
  if (!settings.ok()) {
    std::cerr << settings.status().message() << '\n';
    return {.exit_code = 1};
  }
  if (flags->contains("--check")) {
    schema.Redact(*settings);
    std::cout << ToYaml(*settings);
    return {.exit_code = 0};
  }
  return {.settings = *std::move(settings), .flags = *flags};
}

absl::StatusOr<Node> ReadSettingsFile(const std::string& path, Diagnostics& diagnostics) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, limits::kFileBytes));
  std::vector<Node> documents = ParseYaml(text, path, diagnostics);
  if (documents.size() > 1) diagnostics.Error(documents[1].at, "", "only one document is allowed");
  if (!documents.empty()) return std::move(documents.front());
  RETURN_IF_ERROR(diagnostics.status());
  return Node{.kind = Node::Kind::kMap, .at = {std::make_shared<const std::string>(path)}};
}

absl::StatusOr<Json> ReadWithSchema(const fs::path& path, const Schema& schema,
                                    bool show_warnings) {
  Diagnostics diagnostics;
  ASSIGN_OR_RETURN(const Node root, ReadSettingsFile(path, diagnostics));
  const Cursor cursor(root, diagnostics, /*lenient=*/true);
  Json value = schema.Read(cursor);
  if (show_warnings) {
    for (const std::string& warning : diagnostics.warnings()) std::cerr << warning << '\n';
  }
  RETURN_IF_ERROR(diagnostics.status());
  return value;
}

Schema LogSchema() {
  return Schema::Object(
             {{"level", Schema::Enum({"trace", "debug", "info", "warn", "warning", "error", "fatal",
                                      "panic"})
                            .Default("info")
                            .Help("The least severe messages to log: debug, info, warn or error.")},
              {"color", Schema::Boolean().Default(true).Help("Colour the log on a terminal.")}})
      .Default(Json::object());
}

absl::Duration DurationOf(const Json& value) {
  absl::Duration duration;
  absl::ParseDuration(value.get<std::string>(), &duration);
  return duration;
}

}  // namespace drover
