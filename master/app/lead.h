#pragma once

#include <functional>

#include "master/config/master_config.h"

namespace drover {

// Waits until this master is the leader, and then serves forever. Returns only if set-up fails.
// `reread` reads the settings again, after SIGHUP.
absl::Status Lead(config::MasterConfig initial,
                  const std::function<absl::StatusOr<Json>()>& reread);

}  // namespace drover
