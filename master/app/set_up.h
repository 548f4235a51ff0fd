#pragma once

#include "common/config/settings.h"
#include "master/auth/directory.h"
#include "master/config/master_config.h"

// Commands that an operator runs on the master's machine, with or without a running master.
namespace drover {

std::vector<ProgramFlag> SetUpFlags();

// Runs the command that one of SetUpFlags() selects, and returns its exit code. Returns nullopt if
// `flags` has none of them.
std::optional<absl::StatusOr<int>> RunSetUp(const config::MasterConfig& config,
                                            const std::map<std::string, std::string>& flags);

// Creates the user "admin" and returns true, unless the directory already has a user.
absl::StatusOr<bool> CreateFirstAdmin(auth::Directory& directory, const std::string& password);

}  // namespace drover
