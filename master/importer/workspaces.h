#pragma once

#include "master/auth/vault.h"
#include "master/config/master_config.h"
#include "master/importer/directory_edit.h"
#include "master/importer/names.h"
#include "master/store/import_writer.h"

namespace drover::importer {

// Brings workspaces with their settings and policies, and projects with their notes.
absl::Status ImportWorkspaces(Source& source, const Names& names,
                              const config::MasterConfig& config, const auth::Vault& vault,
                              DirectoryEdit& edit, store::ImportWriter& writer, Report& report);

}  // namespace drover::importer
