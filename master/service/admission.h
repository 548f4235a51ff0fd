#pragma once

#include <string>
#include <vector>

#include "master/config/master_config.h"
#include "master/formats/experiment.h"
#include "master/store/database.h"

// Completes a user's spec with what the cluster decides: its pool, the pool's container defaults
// and checkpoint storage. The result no longer depends on the master's settings.
namespace drover::service {

absl::Status AdmitJob(const config::MasterConfig& config, v1::JobSpec& spec,
                      std::vector<std::string>& warnings);

absl::StatusOr<v1::ExperimentSpec> AdmitExperiment(const config::MasterConfig& config,
                                                   store::Database& database,
                                                   formats::ExperimentDraft draft,
                                                   std::vector<std::string>& warnings);

}  // namespace drover::service
