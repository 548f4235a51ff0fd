#include "master/searcher/retention.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <tuple>

#include "master/searcher/searcher.h"

namespace drover::searcher {

std::vector<std::string> UnwantedCheckpoints(const v1::ExperimentSpec& spec,
                                             std::vector<v1::Checkpoint> checkpoints) {
  const v1::Retention& retention = spec.retention();
  absl::flat_hash_set<std::string> kept;

  // Latest means last reported, which is also what a trial resumes from.
  std::ranges::sort(checkpoints, std::greater(), OrderOf);
  absl::flat_hash_map<int64_t, int64_t> later;
  std::vector<const v1::Checkpoint*> validated;
  for (const v1::Checkpoint& checkpoint : checkpoints) {
    if (later[checkpoint.job_id()]++ < retention.trial_latest()) {
      kept.insert(checkpoint.location().id());
    }
    // A checkpoint without a validation might be the best, so it is kept if any best ones are.
    if (!checkpoint.has_value() &&
        std::max(retention.experiment_best(), retention.trial_best()) > 0)
      kept.insert(checkpoint.location().id());
    if (checkpoint.has_value() && !std::isnan(checkpoint.value())) validated.push_back(&checkpoint);
  }

  // Of two equally good ones, the earlier is better.
  std::ranges::sort(validated, {}, [&](const v1::Checkpoint* checkpoint) {
    return std::tuple(Loss(spec.searcher(), checkpoint->value()), checkpoint->attempt_id(),
                      checkpoint->report_offset());
  });
  int64_t better = 0;
  absl::flat_hash_map<int64_t, int64_t> better_in_trial;
  for (const v1::Checkpoint* checkpoint : validated) {
    const bool best_of_all = better++ < retention.experiment_best();
    const bool best_of_trial = better_in_trial[checkpoint->job_id()]++ < retention.trial_best();
    if (best_of_all || best_of_trial) kept.insert(checkpoint->location().id());
  }

  std::vector<std::string> unwanted;
  for (const v1::Checkpoint& checkpoint : checkpoints) {
    if (!kept.contains(checkpoint.location().id())) unwanted.push_back(checkpoint.location().id());
  }
  return unwanted;
}

}  // namespace drover::searcher
