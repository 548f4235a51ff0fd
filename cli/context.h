#pragma once

#include <absl/status/statusor.h>
#include <re2/re2.h>

#include <memory>
#include <string>
#include <vector>

#include "common/file.h"

namespace drover::cli {

// Patterns as in a .gitignore file: the last one that matches decides.
class IgnoreRules {
 public:
  // `source` names the text in errors.
  absl::Status Add(absl::string_view text, const std::string& source);
  // `path` is relative to the context.
  bool Ignores(const std::string& path, bool is_folder) const;

 private:
  struct Rule {
    std::unique_ptr<RE2> pattern;
    bool keeps;
    bool folders_only;
  };
  std::vector<Rule> rules_;
};

// A folder as a gzipped tar archive, without what its .droverignore or .detignore names.
absl::StatusOr<std::string> PackContext(const fs::path& folder, std::vector<std::string>& warnings);

}  // namespace drover::cli
