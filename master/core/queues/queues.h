#pragma once

#include <absl/status/statusor.h>

#include "master/core/state.h"

// A pool's tree of queues, from the master's settings and from the API.
namespace drover::core {

// Returns NOT_FOUND if the pool does not exist or is retired.
absl::StatusOr<Pool*> FindPool(State& state, const std::string& name);
// Fails if the queue does not exist, or if it or one of its ancestors is closed.
absl::Status CheckOpen(const Pool& pool, const std::string& queue);

// Builds the pool's queues from its settings and the stored records. For a queue in both, the
// settings win, except for whether it is closed and for its counters.
void RestoreQueues(Pool& pool, const std::map<NamePair, v1::Queue>& stored);
// Adds the queue, closed, if the pool lacks it. A queue that was removed from the settings thus
// remains for the work that is still in it.
void EnsureQueue(Pool& pool, const std::string& name);

// Creates or updates a queue, and returns its record.
absl::StatusOr<v1::Queue> ChangeQueue(State& state, const v1::SetQueueRequest& request);
// Returns a function that undoes ChangeQueue for this request. Call it before ChangeQueue.
std::function<void()> MakeQueueUndo(State& state, const v1::SetQueueRequest& request);
// Adds a job that has just finished to its queue's count of completed or failed jobs.
void CountOutcome(State& state, const LiveJob& job);
absl::Status RemoveQueue(State& state, const v1::DeleteQueueRequest& request);
// Appends the pool's queues with their current load, each parent before its children.
void DescribeQueues(const Pool& pool, std::vector<v1::Queue>& queues);

}  // namespace drover::core
