#pragma once

#include <absl/status/statusor.h>
#include <re2/re2.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/os/file.h"

namespace drover::cli {

// Patterns as in a .gitignore file: the last one that matches decides.
class IgnoreRules {
 public:
  // Adds the patterns in `text`. `source` names the text in errors. With `lenient`, invalid
  // patterns are skipped.
  absl::Status Add(absl::string_view text, const std::string& source, bool lenient = false);
  // Returns whether `path` is ignored, or nullopt if no pattern matches. `path` is relative to the
  // patterns' folder.
  std::optional<bool> Ignores(const std::string& path, bool is_folder) const;

  // Whether a pattern with "!" names something below this folder.
  bool ReincludesBelow(const std::string& folder) const;

 private:
  struct Rule {
    std::unique_ptr<RE2> pattern;
    bool negated;
    bool folders_only;
    std::string text;
  };
  std::vector<Rule> rules_;
};

struct PackedContext {
  // A gzipped tar archive.
  std::string archive;
  int64_t files = 0;
  int64_t bytes = 0;
  // Folders end with a slash.
  std::vector<std::string> left_out;
  std::vector<std::string> warnings;
};

// Packs a folder, without what git would ignore and without what its .droverignore or .detignore
// names. Adds a warning for each path in `command` that is left out.
absl::StatusOr<PackedContext> PackContext(const fs::path& folder, const std::string& command);

// One line about what is sent, and what is not.
std::string DescribeContext(const fs::path& folder, const PackedContext& context);

}  // namespace drover::cli
