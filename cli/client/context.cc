#include "cli/client/context.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include <algorithm>
#include <set>

#include "common/base/limits.h"
#include "common/base/quantity.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/archive.h"

namespace drover::cli {
namespace {

// The same defaults as Determined's. Terraform's files hold secrets.
constexpr char kDefaultIgnores[] =
    ".git/\n.idea/\n.vscode/\n.mypy_cache/\n__pycache__/\n*.py[co]\n*$py.class\n/shared_fs\n"
    "terraform\nterraform_data\nterraform.tfstate*\nterraform.tfvars*\n.terraform*\n"
    "/.detignore\n/.droverignore\n";

std::string GlobToRegex(absl::string_view glob) {
  // With a slash, a pattern starts at the top. Without, it matches at any depth.
  std::string regex = absl::StrContains(glob, '/') ? "(?s)" : "(?s)(?:.*/)?";
  absl::ConsumePrefix(&glob, "/");
  for (bool at_component_start = true; !glob.empty();
       at_component_start = regex.ends_with('/') || regex.ends_with("/)?")) {
    static const RE2 kClass(R"((\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\]).*)");
    std::string set;
    const bool is_class =
        glob[0] == '[' && RE2::FullMatch(std::string(glob), kClass, &set) && set.size() > 2;
    if (at_component_start && absl::ConsumePrefix(&glob, "**/")) {
      regex += "(?:.*/)?";
    } else if (at_component_start && glob == "**") {
      return regex + ".+";
    } else if (absl::ConsumePrefix(&glob, "*")) {
      regex += "[^/]*";
    } else if (absl::ConsumePrefix(&glob, "?")) {
      regex += "[^/]";
    } else if (is_class) {
      glob.remove_prefix(set.size());
      if (set[1] == '!') set[1] = '^';
      regex += set;
    } else {
      if (glob.size() > 1) absl::ConsumePrefix(&glob, "\\");
      regex += glob[0] == '/' ? "/" : RE2::QuoteMeta(std::string(1, glob[0]));
      glob.remove_prefix(1);
    }
  }
  return regex;
}

bool LeavesFolder(const fs::path& folder, const fs::path& link) {
  std::error_code not_a_link;
  const fs::path target =
      (link.parent_path() / fs::read_symlink(folder / link, not_a_link)).lexically_normal();
  return !not_a_link && (target.is_absolute() || *target.begin() == "..");
}

// Decides which entries of a context are ignored. Entries must come in depth-first order.
class ContextFilter {
 public:
  absl::Status Open(const fs::path& folder) {
    RETURN_IF_ERROR(default_rules_.Add(kDefaultIgnores, ""));
    for (const char* name : {".detignore", ".droverignore"}) {
      if (!Exists(folder / name)) continue;
      ASSIGN_OR_RETURN(const std::string text, ReadFile(folder / name, limits::kFileBytes));
      RETURN_IF_ERROR(context_rules_.Add(text, folder / name));
    }
    // The .gitignore files of parent folders apply too, up to the top of the repository.
    std::error_code error;
    canonical_folder_ = fs::canonical(folder, error);
    fs::path top = canonical_folder_;
    while (!Exists(top / ".git") && top != top.parent_path()) top = top.parent_path();
    if (!Exists(top / ".git")) top = canonical_folder_;
    RETURN_IF_ERROR(AddGitRules(top, ".git/info/exclude"));
    RETURN_IF_ERROR(AddGitRules(top));
    for (const fs::path& part : canonical_folder_.lexically_relative(top)) {
      if (part != ".") RETURN_IF_ERROR(AddGitRules(top /= part));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Ignores(const TreeEntry& entry) {
    const std::string absolute_path = canonical_folder_ / entry.path;
    while (!git_levels_.empty() && !absolute_path.starts_with(git_levels_.back().folder))
      git_levels_.pop_back();
    std::optional<bool> ignored = context_rules_.Ignores(entry.path, entry.is_folder());
    if (!ignored) ignored = default_rules_.Ignores(entry.path, entry.is_folder());
    const bool by_git = !ignored;
    for (auto level = git_levels_.rbegin(); level != git_levels_.rend() && !ignored; ++level) {
      const std::string within = absolute_path.substr(level->folder.size());
      ignored = level->ignores_all && !absl::StrContains(within, '/')
                    ? true
                    : level->rules.Ignores(within, entry.is_folder());
    }
    if (!entry.is_folder() || !ignored.value_or(false)) {
      if (entry.is_folder()) RETURN_IF_ERROR(AddGitRules(absolute_path));
      return ignored.value_or(false);
    }
    if (!by_git || !context_rules_.ReincludesBelow(entry.path)) return true;
    git_levels_.push_back({.folder = absolute_path + "/", .ignores_all = true});
    return false;
  }

 private:
  struct Level {
    // Absolute, and with a slash at its end.
    std::string folder;
    IgnoreRules rules;
    // Git ignores the folder. It is entered only for what the context's own patterns bring back.
    bool ignores_all = false;
  };

  absl::Status AddGitRules(const fs::path& folder, const char* name = ".gitignore") {
    const fs::path file = folder / name;
    if (!Exists(file)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string text, ReadFile(file, limits::kFileBytes));
    // Git takes any encoding but UTF-16, and a pattern that is not valid matches nothing.
    return git_levels_.emplace_back(Level{folder / ""})
        .rules.Add(absl::StrContains(text, '\0') ? text : ToText(text), file, /*lenient=*/true);
  }

  fs::path canonical_folder_;
  IgnoreRules default_rules_;
  IgnoreRules context_rules_;
  // Git's rules in the folders above the current entry, outermost first.
  std::vector<Level> git_levels_;
};

void WarnOfNamedFiles(const fs::path& folder, const std::string& command, PackedContext& context) {
  const std::set<std::string> left_out(context.left_out.begin(), context.left_out.end());
  const std::set<std::string> words =
      absl::StrSplit(command, absl::ByAnyChar(" \t\r\n\"'=,;:()[]<>|&"), absl::SkipEmpty());
  for (const std::string& word : words) {
    const fs::path path = fs::path(word).lexically_normal();
    fs::path prefix;
    bool missing = left_out.contains(path);
    for (const fs::path& part : path) missing = missing || left_out.contains((prefix /= part) / "");
    if (missing && Exists(folder / path))
      context.warnings.push_back(absl::StrCat(
          "warning: ", Quote(word), " is left out of the context; to send it, add the line ",
          Quote("!/" + path.native()), " to .droverignore"));
  }
}

}  // namespace

absl::Status IgnoreRules::Add(absl::string_view text, const std::string& source, bool lenient) {
  if (!IsText(text)) return Invalid(source, ": this is not UTF-8 text; save it as UTF-8");
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, absl::StrContains(text, '\n') ? '\n' : '\r')) {
    ++number;
    absl::ConsumeSuffix(&line, "\r");
    while (!absl::EndsWith(line, "\\ ") &&
           (absl::ConsumeSuffix(&line, " ") || absl::ConsumeSuffix(&line, "\t"))) {
    }
    if (line.empty() || line[0] == '#') continue;
    Rule& rule = rules_.emplace_back();
    rule.negated = absl::ConsumePrefix(&line, "!");
    rule.folders_only = absl::ConsumeSuffix(&line, "/");
    rule.text = std::string(absl::StripPrefix(line, "/"));
    rule.pattern = std::make_unique<RE2>(GlobToRegex(line), RE2::Quiet);
    if (rule.pattern->ok()) continue;
    if (!lenient) return Invalid(source, ":", number, ": ", Quote(line), " is not a valid pattern");
    rules_.pop_back();
  }
  return absl::OkStatus();
}

std::optional<bool> IgnoreRules::Ignores(const std::string& path, bool is_folder) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((is_folder || !rule->folders_only) && RE2::FullMatch(path, *rule->pattern))
      return !rule->negated;
  }
  return std::nullopt;
}

bool IgnoreRules::ReincludesBelow(const std::string& folder) const {
  return std::ranges::any_of(rules_, [&](const Rule& rule) {
    return rule.negated && rule.text.starts_with(folder + "/");
  });
}

absl::StatusOr<PackedContext> PackContext(const fs::path& folder, const std::string& command) {
  ASSIGN_OR_RETURN(const Fd root, Open(folder, O_RDONLY | O_DIRECTORY));
  ContextFilter filter;
  absl::Status read = filter.Open(folder);
  PackedContext context;
  const auto skip = [&](const TreeEntry& entry) {
    const absl::StatusOr<bool> ignored = read.ok() ? filter.Ignores(entry) : read;
    read.Update(ignored.status());
    if (ignored.value_or(true)) {
      context.left_out.push_back(entry.path + (entry.is_folder() ? "/" : ""));
      return true;
    }
    if (LeavesFolder(folder, entry.path)) {
      context.warnings.push_back(absl::StrCat("warning: ", Quote(entry.path),
                                              " is a link that leads out of the context; "
                                              "the link is sent, and not what it points to"));
    }
    context.files += entry.is_folder() ? 0 : 1;
    context.bytes += entry.size;
    return false;
  };
  const absl::Status packed = Pack(root, {.gzip = true, .limits = ContextLimits(), .skip = skip},
                                   [&](absl::string_view data) {
                                     absl::StrAppend(&context.archive, data);
                                     return absl::OkStatus();
                                   });
  RETURN_IF_ERROR(read);
  if (!packed.ok())
    return Invalid("context ", folder.native(), ": ", packed.message(),
                   "; list what to leave out in .droverignore");
  WarnOfNamedFiles(folder, command, context);
  return context;
}

std::string DescribeContext(const fs::path& folder, const PackedContext& context) {
  constexpr size_t kMaxListed = 8;
  std::vector<std::string> names = context.left_out;
  // The default exclusions are listed last, since the user is less likely to miss them.
  IgnoreRules default_rules;
  default_rules.Add(kDefaultIgnores, "").IgnoreError();
  std::ranges::stable_partition(names, [&](const std::string& name) {
    return !default_rules.Ignores(std::string(absl::StripSuffix(name, "/")), name.ends_with('/'));
  });
  if (names.size() > kMaxListed) {
    names.resize(kMaxListed);
    names.back() += absl::StrCat(" and ", context.left_out.size() - kMaxListed, " more");
  }
  return absl::StrCat("sending ", Count(context.files, "file"), " (", FormatBytes(context.bytes),
                      ") from ", folder.native(), names.empty() ? "" : ", without ",
                      absl::StrJoin(names, ", "));
}

}  // namespace drover::cli
