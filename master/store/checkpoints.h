#pragma once

#include <string>
#include <vector>

#include "common/reference.h"
#include "master/store/history.h"

// The core adds checkpoints. Everything that happens to them later is here, and each step is
// safe to repeat: stored, then deleting, then deleted.
namespace drover::store {

// The checkpoints of a job or an experiment, with their state and metric, in the order reported.
// `slice.after` moves past them.
absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints(Database& database, Reference owner,
                                                            bool include_deleted, Slice& slice);
absl::StatusOr<v1::Checkpoint> ReadCheckpoint(Database& database, const std::string& id);

// Protects a stored checkpoint from clean-up for good. NOT_FOUND if there is none.
absl::StatusOr<v1::CheckpointLocation> PinCheckpoint(Database& database, const std::string& id);
absl::StatusOr<v1::CheckpointLocation> PinLatestCheckpoint(Database& database, JobId job);

// Checkpoints of finished trials that clean-up has not looked at, by experiment.
absl::StatusOr<std::map<ExperimentId, std::vector<std::string>>> UnreviewedCheckpoints(
    Database& database);
// Clean-up leaves an experiment's checkpoints alone until it has looked at them again.
absl::Status ReviewAgain(Database& database, ExperimentId id);
// Marks for deletion those of `unwanted` that are reviewed, now or earlier, and not pinned.
absl::Status FinishReview(Database& database, const std::vector<std::string>& reviewed,
                          const std::vector<std::string>& unwanted);

absl::StatusOr<std::vector<v1::Checkpoint>> CheckpointsToDelete(Database& database, Slice& slice);
// Has clean-up delete it, unless it is pinned.
absl::Status DoomCheckpoint(Database& database, const std::string& id);
absl::Status MarkDeleted(Database& database, const std::string& id);

}  // namespace drover::store
