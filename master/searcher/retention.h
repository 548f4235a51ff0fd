#pragma once

#include <string>
#include <vector>

#include "drover/v1/experiment.pb.h"

namespace drover::searcher {

// The identifiers of the checkpoints that none of the experiment's `save_*` settings keeps.
// Further checkpoints can only add to the result, so it may be acted on while a search runs.
std::vector<std::string> UnwantedCheckpoints(const v1::ExperimentSpec& spec,
                                             std::vector<v1::Checkpoint> checkpoints);

}  // namespace drover::searcher
