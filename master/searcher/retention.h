#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "drover/v1/experiment.pb.h"

namespace drover::searcher {

// A sort key that puts one job's checkpoints in the order reported.
inline auto OrderOf(const v1::Checkpoint& checkpoint) {
  return std::tuple(checkpoint.sequence(), checkpoint.attempt_id(), checkpoint.report_offset());
}

// The identifiers of the checkpoints that none of the experiment's `save_*` settings keeps.
// Further checkpoints can only add to the result, so it may be acted on while a search runs.
std::vector<std::string> UnwantedCheckpoints(const v1::ExperimentSpec& spec,
                                             std::vector<v1::Checkpoint> checkpoints);

}  // namespace drover::searcher
