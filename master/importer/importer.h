#pragma once

#include <string>

#include "master/config/master_config.h"

namespace drover::importer {

// Copies users and history from the Determined database at `url`, and prints a report. It goes on
// from where an earlier run ended. docs/migrating/import.md has what it brings.
absl::Status ImportDetermined(const config::MasterConfig& config, const std::string& url,
                              bool dry_run);

}  // namespace drover::importer
