#include "common/model/hparams.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <functional>
#include <optional>
#include <vector>

namespace drover {
namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

void AddLeaves(const json& object, const std::string& prefix, bool with_groups, FlatHparams& flat) {
  for (const auto& entry : object.items()) {
    const json& value = entry.value();
    const bool is_group = value.is_object() && !value.empty();
    if (!is_group || with_groups) flat[prefix + entry.key()] = value;
    if (is_group) AddLeaves(value, prefix + entry.key() + ".", with_groups, flat);
  }
}

// Calls `replace` with the name in each placeholder and the text before it. A placeholder for which
// it returns nothing stays as it is.
std::string ReplacePlaceholders(const std::string& text,
                                const std::function<std::optional<std::string>(
                                    const std::string& name, absl::string_view before)>& replace) {
  static const RE2 kPlaceholder(R"((\{\{ *([A-Za-z_][\w.-]*) *\}\}))");
  std::string result;
  size_t copied = 0;
  re2::StringPiece rest = text;
  re2::StringPiece whole;
  for (std::string name; RE2::FindAndConsume(&rest, kPlaceholder, &whole, &name);) {
    const size_t start = whole.data() - text.data();
    const absl::string_view before = absl::string_view(text).substr(copied, start - copied);
    const std::optional<std::string> replacement = replace(name, before);
    if (!replacement) continue;
    absl::StrAppend(&result, before, *replacement);
    copied = start + whole.size();
  }
  return result + text.substr(copied);
}

// Follows a shell script far enough to know which quotes are open. A mistake is harmless, since a
// shell never parses what a variable expands to.
class ShellQuoting {
 public:
  void Read(absl::string_view text) {
    for (size_t at = 0; at < text.size(); ++at) {
      const char byte = text[at];
      const char open = open_.back();
      if (open == '\'' || open == '#') {
        if (byte == (open == '#' ? '\n' : '\'')) open_.pop_back();
      } else if (byte == '\\') {
        ++at;
      } else if (byte == (open == '(' ? ')' : open) && open_.size() > 1) {
        open_.pop_back();
      } else if (byte == '"' || byte == '`' || (byte == '(' && at > 0 && text[at - 1] == '$') ||
                 (open != '"' &&
                  (byte == '\'' || (byte == '#' && at > 0 && absl::ascii_isspace(text[at - 1]))))) {
        open_.push_back(byte);
      }
    }
  }

  std::string Expansion(const std::string& variable) const {
    if (open_.back() == '"') return "${" + variable + "}";
    return open_.back() == '\'' ? "'\"${" + variable + "}\"'" : "\"${" + variable + "}\"";
  }

 private:
  std::string open_ = "(";
};

// Whether this word is the script of a command such as `bash -euo pipefail -c SCRIPT`.
bool IsScript(const Words& words, size_t index) {
  static const RE2 kShell(R"((.*/)?(ba|da|a|z|k)?sh)");
  static const RE2 kScriptFlag("-[a-z]*c[a-z]*");
  if (index == 0 || !RE2::FullMatch(words[index - 1], kScriptFlag)) return false;
  size_t first = index - 1;
  while (first > 0 &&
         (words[first].starts_with('-') || RE2::FullMatch(words[first - 1], "-[a-z]*o")))
    --first;
  return RE2::FullMatch(words[first], kShell);
}

class Substitution {
 public:
  explicit Substitution(const FlatHparams& values) : values_(values) {}

  std::string InText(const std::string& text) const {
    return ReplacePlaceholders(
        text, [&](const std::string& name, absl::string_view /*before*/) { return ValueOf(name); });
  }

  std::string InScript(const std::string& script) {
    static const RE2 kInert(R"([\w.+,:/@-]+)");
    ShellQuoting quoting;
    return ReplacePlaceholders(script, [&](const std::string& name, absl::string_view before) {
      std::optional<std::string> value = ValueOf(name);
      if (value) quoting.Read(before);
      if (!value || RE2::FullMatch(*value, kInert)) return value;
      const std::string variable =
          absl::StrCat("DROVER_HPARAM_", std::distance(values_.begin(), values_.find(name)));
      variables_[variable] = *value;
      return std::optional(quoting.Expansion(variable));
    });
  }

  Words InCommand(const Words& words) {
    Words result;
    for (size_t index = 0; index < words.size(); ++index)
      result.push_back(IsScript(words, index) ? InScript(words[index]) : InText(words[index]));
    return result;
  }

  // Those that the scripts now refer to.
  const std::map<std::string, std::string>& variables() const { return variables_; }

 private:
  std::optional<std::string> ValueOf(const std::string& name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::nullopt : std::optional(FormatHparamValue(found->second));
  }

  const FlatHparams& values_;
  std::map<std::string, std::string> variables_;
};

}  // namespace

FlatHparams FlattenHparams(const std::string& json, bool with_groups) {
  FlatHparams flat;
  if (const auto object = nlohmann::json::parse(json, nullptr, false); object.is_object())
    AddLeaves(object, "", with_groups, flat);
  return flat;
}

json ParseHparamValue(const std::string& text) {
  const json value =
      text.find_first_of("[{") < text.find('"') ? json(text) : json::parse(text, nullptr, false);
  return value.is_discarded() ? json(text) : value;
}

std::string FormatHparamValue(const json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::set<std::string> PlaceholdersIn(const std::string& text) {
  std::set<std::string> names;
  ReplacePlaceholders(text, [&](const std::string& name, absl::string_view /*before*/) {
    names.insert(name);
    return std::nullopt;
  });
  return names;
}

void SubstituteHparams(const FlatHparams& values, v1::Container& container) {
  Substitution substitution(values);
  const Words command =
      substitution.InCommand({container.command().begin(), container.command().end()});
  container.mutable_command()->Assign(command.begin(), command.end());
  for (auto& [name, value] : *container.mutable_environment()) {
    if (name.starts_with("DROVER_") || !absl::StrContains(value, "{{")) continue;
    if (name != "DET_EXPERIMENT_CONFIG") {
      value = substitution.InText(value);
      continue;
    }
    // Determined's package takes the entry point from its copy of the experiment file.
    json config = json::parse(value, nullptr, false);
    if (!config.is_object()) continue;
    json& entrypoint = config["entrypoint"];
    if (entrypoint.is_string()) entrypoint = substitution.InScript(entrypoint);
    if (entrypoint.is_array() && std::all_of(entrypoint.begin(), entrypoint.end(),
                                             [](const json& word) { return word.is_string(); }))
      entrypoint = substitution.InCommand(entrypoint.get<Words>());
    value = config.dump();
  }
  for (const auto& [name, value] : substitution.variables())
    (*container.mutable_environment())[name] = value;
}

Words UserCommandOf(const v1::Container& container) {
  const auto& command =
      container.user_command().empty() ? container.command() : container.user_command();
  return {command.begin(), command.end()};
}

void RememberUserCommand(v1::Container& container) {
  if (container.user_command().empty()) *container.mutable_user_command() = container.command();
}

FlatHparams FlagsOf(const v1::Container& container) {
  static const RE2 kAssignment(R"((?:--)?([A-Za-z][\w.-]*)=(.+))");
  static const RE2 kFlag(R"(--([A-Za-z][\w.-]*))");
  constexpr size_t kMaxFlags = 100;
  const Words command = UserCommandOf(container);
  Words words;
  for (size_t index = 0; index < command.size(); ++index) {
    const Words parts =
        IsScript(command, index)
            ? Words(absl::StrSplit(command[index], absl::ByAnyChar(" \t\n;"), absl::SkipEmpty()))
            : Words{command[index]};
    words.insert(words.end(), parts.begin(), parts.end());
  }
  FlatHparams flags;
  for (size_t index = 0; index < words.size() && flags.size() < kMaxFlags; ++index) {
    std::string name;
    if (std::string value; RE2::FullMatch(words[index], kAssignment, &name, &value)) {
      flags[name] = ParseHparamValue(value);
    } else if (RE2::FullMatch(words[index], kFlag, &name)) {
      const bool has_value = index + 1 < words.size() && !words[index + 1].starts_with("--");
      flags[name] = has_value ? ParseHparamValue(words[++index]) : json(true);
    }
  }
  // Only the shell knows what those stand for.
  std::erase_if(flags, [](const auto& flag) {
    return FormatHparamValue(flag.second).find('$') != std::string::npos;
  });
  return flags;
}

}  // namespace drover
