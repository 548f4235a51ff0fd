#include "agent/storage/glob.h"

#include <absl/strings/str_split.h>
#include <fnmatch.h>

#include <utility>

namespace drover::agent {

Glob::Glob(const std::string& pattern)
    : parts_(absl::StrSplit(pattern, '/', absl::SkipEmpty())),
      only_folders_(pattern.ends_with('/') || (!parts_.empty() && parts_.back() == "**")) {
  std::erase(parts_, ".");
}

bool Glob::Covers(const std::string& path, bool is_folder) const {
  const std::vector<std::string> names = absl::StrSplit(path, '/', absl::SkipEmpty());
  // Whether the first so many parts match the names so far. This takes no backtracking.
  std::vector<bool> matched(parts_.size() + 1);
  matched[0] = true;
  for (size_t depth = 0;; ++depth) {
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (matched[part] && parts_[part] == "**") matched[part + 1] = true;
    }
    const bool at_end = depth == names.size();
    if (at_end || matched.back()) return matched.back() && (!at_end || is_folder || !only_folders_);
    std::vector<bool> next(matched.size());
    for (size_t part = 0; part < parts_.size(); ++part) {
      if (matched[part] &&
          fnmatch(parts_[part].c_str(), names[depth].c_str(), FNM_PERIOD | FNM_NOESCAPE) == 0)
        next[parts_[part] == "**" ? part : part + 1] = true;
    }
    matched = std::move(next);
  }
}

}  // namespace drover::agent
