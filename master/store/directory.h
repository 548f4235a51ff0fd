#pragma once

#include <map>
#include <string>

#include "drover/v1/access.pb.h"
#include "master/store/database.h"

namespace drover::store {

// By keys such as "user/ann".
using DirectoryEntries = std::map<std::string, v1::DirectoryEntry>;

// Returns the entries that have changed since `revision`, and advances `revision` past them.
absl::StatusOr<DirectoryEntries> ReadDirectory(Database& database, int64_t& revision);
absl::Status WriteDirectory(Database& database, const DirectoryEntries& entries);

}  // namespace drover::store
