#pragma once

#include <string>
#include <vector>

#include "common/model/reference.h"
#include "master/store/history.h"

// The core adds checkpoints. This file has everything that happens to them later. Their state goes
// from stored to deleting to deleted, and each step is safe to repeat. A checkpoint is "held" while
// a model or an experiment's warm start needs it.
namespace drover::store {

// Returns the checkpoints of a job or an experiment, with their state and metric, in the order
// reported. Unless `all` is set, only complete and stored ones are included. Advances `range.after`
// past them.
absl::StatusOr<std::vector<v1::Checkpoint>> ListCheckpoints(Database& database, Reference owner,
                                                            bool all, PageRange& range);
// These two leave out the metric, and return NOT_FOUND if there is no such checkpoint.
absl::StatusOr<v1::Checkpoint> ReadCheckpoint(Database& database, const std::string& id);
absl::StatusOr<v1::Checkpoint> ReadLatestCheckpoint(Database& database, JobId job);
// Sets the value of the searcher's metric in each checkpoint that belongs to a trial.
absl::Status AddMetricValues(Database& database, std::vector<v1::Checkpoint>& checkpoints);

// Pins or unpins a checkpoint. A pinned one is never deleted. Returns NOT_FOUND unless the
// checkpoint is stored.
absl::Status SetPinned(Database& database, const std::string& id, bool pinned);

// Returns, by experiment, the checkpoints of finished trials that clean-up has to review: those
// that it has not seen, and those that it kept only for a pin or a holder that is now gone.
absl::StatusOr<std::map<ExperimentId, std::vector<std::string>>> UnreviewedCheckpoints(
    Database& database);
// Marks all of the experiment's checkpoints as unreviewed. Clean-up deletes none of them until it
// has reviewed them again. Imported ones lose their protection.
// `with_imported` also gives up the protection of those that came from Determined.
absl::Status MarkUnreviewed(Database& database, ExperimentId id, bool with_imported);
// Marks the checkpoints in `reviewed` as reviewed. Then marks for deletion each checkpoint in
// `unwanted` that is reviewed, now or earlier, and is not imported, pinned or held.
absl::Status FinishReview(Database& database, const std::vector<std::string>& reviewed,
                          const std::vector<std::string>& unwanted);

struct CheckpointToDelete {
  v1::Checkpoint checkpoint;
  // Whether the attempt that wrote the checkpoint still runs, and so may reuse its name.
  bool has_writer = false;
};
// Returns a page of the checkpoints that are marked for deletion, and advances `range.after` past
// them.
absl::StatusOr<std::vector<CheckpointToDelete>> CheckpointsToDelete(Database& database,
                                                                    PageRange& range);
// Marks a checkpoint for deletion. Returns FAILED_PRECONDITION if it is pinned or held.
absl::Status MarkForDeletion(Database& database, const std::string& id);
// Records that the checkpoint's files are deleted, unless a task has since reported its name again.
absl::Status MarkDeleted(Database& database, const v1::Checkpoint& checkpoint);

}  // namespace drover::store
