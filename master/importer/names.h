#pragma once

#include <map>
#include <string>

#include "master/importer/report.h"
#include "master/importer/source.h"

namespace drover::importer {

// Drover's names for Determined's users, groups, workspaces and projects, by their numbers there.
// They depend only on the source, so every run of an import has the same.
struct Names {
  // A name that Drover refuses gets underscores for what is wrong, and its number at the end.
  static absl::StatusOr<Names> Read(Source& source, Report& report);

  using ByNumber = std::map<int64_t, std::string>;
  ByNumber users;
  ByNumber groups;
  ByNumber workspaces;
  // Empty for the project Uncategorized.
  ByNumber projects;
};

// Returns the name for the number in this column, or "" if the row has none.
std::string NameIn(const Names::ByNumber& names, const Json& row, const char* column);

}  // namespace drover::importer
