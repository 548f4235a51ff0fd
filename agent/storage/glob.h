#pragma once

#include <string>
#include <vector>

namespace drover::agent {

// A pattern for relative paths, as Python's glob takes them with recursive=True: "**" is any number
// of folders, and no wildcard matches a dot at the start of a name.
class Glob {
 public:
  explicit Glob(const std::string& pattern);

  // Whether the pattern matches the path, or a folder that holds it.
  bool Covers(const std::string& path, bool is_folder) const;

 private:
  std::vector<std::string> parts_;
  bool only_folders_;
};

}  // namespace drover::agent
