#pragma once

#include <absl/time/time.h>

#include <vector>

#include "master/core/types.h"
#include "master/store/logs.h"

// Deletes finished work, which the core no longer has. Each step is safe to repeat.
namespace drover::store {

// Returns FAILED_PRECONDITION if a checkpoint of one of these jobs is pinned, or is needed by a
// model or an experiment.
absl::Status CheckNotHeld(Database& database, const std::vector<int64_t>& jobs);

// Deletes the jobs with their attempts, logs, metrics and notes, and marks their checkpoints for
// deletion. Their usage is kept, summed by the hour. `trash` is stored, so that agents delete their
// files.
absl::Status DeleteJobs(Database& database, LogStore& logs, const std::vector<int64_t>& jobs,
                        const std::vector<core::Trash>& trash);
// Deletes an experiment. Its trials must have been deleted already.
absl::Status DeleteExperiment(Database& database, ExperimentId id);

// Stores `trash`, so that agents delete it.
absl::Status PutTrash(Database& database, const std::vector<core::Trash>& trash);
// Stores `trash` for a job's files, and replaces the job's record with `job`, which must no longer
// list them.
absl::Status DropFiles(Database& database, const v1::Job& job,
                       const std::vector<core::Trash>& trash);

// Returns a page of the jobs with identifiers above `after` that finished before `time`. With
// `for_files`, these are the jobs that still have their files and belong to no live experiment.
// Without it, they are the jobs that are not trials.
absl::StatusOr<std::vector<int64_t>> ExpiredJobs(Database& database, absl::Time time,
                                                 bool for_files, int64_t after);

}  // namespace drover::store
