#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include <optional>

#include "common/base/ids.h"
#include "master/core/types.h"

namespace drover::core {

// The arrays that have unfinished jobs, each under its first job's identifier.
class ArrayTable {
 public:
  void AddJob(JobId array) { ++arrays_[array].unfinished_jobs; }
  // Returns the array's outcome so far. `unfinished` is false after its last job.
  ArrayOutcome FinishJob(JobId array, v1::Phase phase);
  // What has become of the array's jobs since this master started, or nothing if it has ended.
  std::optional<ArrayOutcome> OutcomeOf(JobId array) const;

  // Returns whether the job is among the `limit` that may run. If not, it waits for its turn.
  bool TakeTurn(JobId array, JobId job, size_t limit);
  // The job no longer runs or waits. Returns the job whose turn it now is, if there is one.
  std::optional<JobId> EndTurn(JobId array, JobId job, size_t limit);
  bool WaitsForTurn(JobId array, JobId job) const;

 private:
  struct Array {
    int64_t unfinished_jobs = 0;
    ArrayOutcome outcome = {.unfinished = true};
    absl::btree_set<JobId> running;
    absl::btree_set<JobId> waiting;
  };

  absl::node_hash_map<JobId, Array> arrays_;
};

}  // namespace drover::core
