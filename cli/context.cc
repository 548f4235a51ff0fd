#include "cli/context.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>

#include "common/archive.h"
#include "common/limits.h"
#include "common/status.h"
#include "common/text.h"

namespace drover::cli {
namespace {

// What Determined leaves out too. Terraform's files hold secrets.
constexpr char kUsuallyIgnored[] =
    ".git/\n.idea/\n.vscode/\n.mypy_cache/\n__pycache__/\n*.py[co]\n*$py.class\n/shared_fs\n"
    "terraform\nterraform_data\nterraform.tfstate*\nterraform.tfvars*\n.terraform*\n"
    "/.detignore\n/.droverignore\n";

std::string GlobToRegex(absl::string_view glob) {
  // With a slash, a pattern starts at the top. Without, it matches at any depth.
  std::string regex = absl::StrContains(glob, '/') ? "(?s)" : "(?s)(?:.*/)?";
  absl::ConsumePrefix(&glob, "/");
  for (bool at_part = true; !glob.empty();
       at_part = regex.ends_with('/') || regex.ends_with("/)?")) {
    const size_t class_end = glob[0] == '[' ? glob.find(']', 2) : absl::string_view::npos;
    if (at_part && absl::ConsumePrefix(&glob, "**/")) {
      regex += "(?:.*/)?";
    } else if (at_part && glob == "**") {
      return regex + ".+";
    } else if (absl::ConsumePrefix(&glob, "*")) {
      regex += "[^/]*";
    } else if (absl::ConsumePrefix(&glob, "?")) {
      regex += "[^/]";
    } else if (class_end != absl::string_view::npos) {
      absl::StrAppend(&regex, "[", glob[1] == '!' ? "^" : glob.substr(1, 1),
                      glob.substr(2, class_end - 1));
      glob.remove_prefix(class_end + 1);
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

}  // namespace

absl::Status IgnoreRules::Add(absl::string_view text, const std::string& source) {
  if (!IsText(text)) return Invalid(source, ": this is not UTF-8 text; save it as UTF-8");
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    absl::ConsumeSuffix(&line, "\r");
    while (!absl::EndsWith(line, "\\ ") &&
           (absl::ConsumeSuffix(&line, " ") || absl::ConsumeSuffix(&line, "\t"))) {
    }
    if (line.empty() || line[0] == '#') continue;
    Rule& rule = rules_.emplace_back();
    rule.keeps = absl::ConsumePrefix(&line, "!");
    rule.folders_only = absl::ConsumeSuffix(&line, "/");
    rule.pattern = std::make_unique<RE2>(GlobToRegex(line), RE2::Quiet);
    if (!rule.pattern->ok())
      return Invalid(source, ":", number, ": ", Quote(line), " is not a valid pattern");
  }
  return absl::OkStatus();
}

bool IgnoreRules::Ignores(const std::string& path, bool is_folder) const {
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((is_folder || !rule->folders_only) && RE2::FullMatch(path, *rule->pattern))
      return !rule->keeps;
  }
  return false;
}

absl::StatusOr<std::string> PackContext(const fs::path& folder,
                                        std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(const Fd root, Open(folder, O_RDONLY | O_DIRECTORY));
  IgnoreRules rules;
  RETURN_IF_ERROR(rules.Add(kUsuallyIgnored, ""));
  for (const char* name : {".detignore", ".droverignore"}) {
    if (!Exists(folder / name)) continue;
    ASSIGN_OR_RETURN(const std::string text, ReadFile(folder / name, limits::kFileBytes));
    RETURN_IF_ERROR(rules.Add(text, folder / name));
  }
  const auto skip = [&](const std::string& path, bool is_folder) {
    if (rules.Ignores(path, is_folder)) return true;
    if (LeavesFolder(folder, path)) {
      warnings.push_back(absl::StrCat("warning: ", Quote(path),
                                      " is a link that leads out of the context; "
                                      "the link is sent, and not what it points to"));
    }
    return false;
  };
  std::string archive;
  const absl::Status packed = Pack(root, {.gzip = true, .limits = ContextLimits(), .skip = skip},
                                   [&](absl::string_view data) {
                                     absl::StrAppend(&archive, data);
                                     return absl::OkStatus();
                                   });
  if (packed.ok()) return archive;
  return Invalid("context ", folder.native(), ": ", packed.message(),
                 "; list what to leave out in .droverignore");
}

}  // namespace drover::cli
