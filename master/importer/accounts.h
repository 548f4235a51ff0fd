#pragma once

#include "master/importer/directory_edit.h"
#include "master/importer/names.h"

namespace drover::importer {

// Brings users, groups and their roles. A user whom Drover already has keeps their login.
absl::Status ImportAccounts(Source& source, const Names& names, DirectoryEdit& edit,
                            Report& report);

}  // namespace drover::importer
