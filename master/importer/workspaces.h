#pragma once

#include "master/auth/vault.h"
#include "master/config/master_config.h"
#include "master/importer/directory_edit.h"
#include "master/importer/names.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings workspaces with their settings, and projects with their notes.
absl::Status ImportWorkspaces(Source& source, const Names& names,
                              const config::MasterConfig& config, const auth::Vault& vault,
                              DirectoryEdit& edit, store::ImportWriter& writer, Report& report);

// Brings what holds only for new work: archived flags, pools' bindings and policies. It is a step
// of its own, so that the history can be admitted without them.
absl::Status ImportRestrictions(Source& source, const Names& names, DirectoryEdit& edit,
                                Report& report);

}  // namespace drover::importer
