#pragma once

#include <string>
#include <vector>

#include "common/model/reference.h"
#include "master/store/history.h"

// The core adds checkpoints. Everything that happens to them later is here, and each step is
// safe to repeat: stored, then deleting, then deleted.
namespace drover::store {

// The checkpoints of a job or an experiment, with their state and metric, in the order reported.
// Without `all`, only those that are complete and stored. `slice.after` moves past them.
absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints(Database& database, Reference owner,
                                                            bool all, PageRange& slice);
// These two are without the metric. NOT_FOUND if there is none.
absl::StatusOr<v1::Checkpoint> ReadCheckpoint(Database& database, const std::string& id);
absl::StatusOr<v1::Checkpoint> ReadLatestCheckpoint(Database& database, JobId job);
// Gives those of trials their metric.
absl::Status AddValues(Database& database, std::vector<v1::Checkpoint>& checkpoints);

// A pinned one is never deleted. NOT_FOUND unless it is stored.
absl::Status SetPinned(Database& database, const std::string& id, bool pinned);

// Checkpoints of finished trials that clean-up has not looked at, or that it spared for something
// that no longer holds them, by experiment.
absl::StatusOr<std::map<ExperimentId, std::vector<std::string>>> UnreviewedCheckpoints(
    Database& database);
// Clean-up leaves an experiment's checkpoints alone until it has looked at them again.
absl::Status ReviewAgain(Database& database, ExperimentId id);
// Marks for deletion those of `unwanted` that are reviewed, now or earlier, and that nothing holds.
absl::Status FinishReview(Database& database, const std::vector<std::string>& reviewed,
                          const std::vector<std::string>& unwanted);

struct CheckpointToDelete {
  v1::Checkpoint checkpoint;
  // The attempt that wrote it still runs, and may use its name again.
  bool has_writer = false;
};
absl::StatusOr<std::vector<CheckpointToDelete>> CheckpointsToDelete(Database& database,
                                                                    PageRange& slice);
// Has clean-up delete it, unless something holds it.
absl::Status MarkForDeletion(Database& database, const std::string& id);
// Unless its name has been used again since.
absl::Status MarkDeleted(Database& database, const v1::Checkpoint& checkpoint);

}  // namespace drover::store
