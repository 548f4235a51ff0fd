#include "master/importer/names.h"

#include <re2/re2.h>

#include <set>

#include "common/base/text.h"
#include "common/model/object_key.h"
#include "master/auth/directory.h"

namespace drover::importer {
namespace {

// Of both the workspace and the project Uncategorized.
constexpr int64_t kUncategorizedId = 1;
// It leaves room for a number.
constexpr size_t kStemBytes = 100;

std::string Repaired(const std::string& kind, std::string name, int64_t number) {
  static const RE2 kBadInUser(R"(^\W|[^\w.@+-])");
  static const RE2 kBadInOthers(R"(^[. ]|[\pC/*?\[\\])");
  RE2::GlobalReplace(&name, kind == "user" ? kBadInUser : kBadInOthers, "_");
  name.resize(std::min(name.size(), kStemBytes));
  while (!IsText(name)) name.pop_back();
  return absl::StrCat(name.empty() ? kind : name, "-", number);
}

// `sql` selects a number and a name.
absl::StatusOr<Names::ByNumber> ReadKind(Source& source, const std::string& kind, const char* sql,
                                         Report& report) {
  ASSIGN_OR_RETURN(const store::Rows rows, source.Query(sql));
  std::set<std::string> taken;
  for (const store::Row& row : rows) taken.insert(row.Text(1));
  Names::ByNumber names;
  for (const store::Row& row : rows) {
    std::string& name = names[row.Integer(0)] = row.Text(1);
    if (auth::CheckName(kind, name).ok() && (kind != "workspace" || name != kDefaultWorkspace))
      continue;
    name = Repaired(kind, name, row.Integer(0));
    while (!taken.insert(name).second) name += '_';
    report.Add(absl::StrCat(kind, " ", Quote(row.Text(1)), " is now ", name),
               "Drover does not allow the old name");
  }
  return names;
}

}  // namespace

absl::StatusOr<Names> Names::Read(Source& source, Report& report) {
  Names names;
  ASSIGN_OR_RETURN(names.users,
                   ReadKind(source, "user", "SELECT id, username FROM users ORDER BY id", report));
  // Each user also has a group of their own, which only holds their roles.
  ASSIGN_OR_RETURN(
      names.groups,
      ReadKind(source, "group",
               "SELECT id, group_name FROM groups WHERE user_id IS NULL ORDER BY id", report));
  ASSIGN_OR_RETURN(
      names.workspaces,
      ReadKind(source, "workspace", "SELECT id, name FROM workspaces ORDER BY id", report));
  ASSIGN_OR_RETURN(names.projects, ReadKind(source, "project",
                                            "SELECT id, name FROM projects ORDER BY id", report));
  names.workspaces[kUncategorizedId] = kDefaultWorkspace;
  names.projects[kUncategorizedId] = "";
  return names;
}

std::string NameIn(const Names::ByNumber& names, const Json& row, const char* column) {
  const auto found = names.find(row.value(column, int64_t{0}));
  return found == names.end() ? "" : found->second;
}

}  // namespace drover::importer
