#pragma once

#include "master/core/state.h"

// Basic operations on a job's tasks.
namespace drover::core {

inline bool IsLive(const v1::Task& task) {
  return task.state() == v1::TASK_STATE_STARTING || task.state() == v1::TASK_STATE_RUNNING;
}
inline bool HasEnded(const v1::Task& task) {
  return task.state() == v1::TASK_STATE_SUCCEEDED || task.state() == v1::TASK_STATE_FAILED;
}

// Counts the job's tasks, except those that scaling has removed.
int CountTasks(const v1::Job& job);
// Returns a prefix for messages, such as "worker-3: ". It is empty for a job's only task.
std::string TaskPrefix(const LiveJob& job, int rank);

// Makes a task that is not live pending again, or marks it removed if its role has been scaled
// down.
void Requeue(const LiveJob& job, v1::Task& task);
// Stops the task's attempt, if it has one, giving the job's `reason`. The grace period is the
// shorter of `grace` and the spec's.
void StopTask(State& state, LiveJob& job, const v1::Task& task, absl::Duration grace);
void StopTasks(State& state, LiveJob& job, absl::Duration grace = absl::InfiniteDuration());

// Adds, removes and brings back tasks, so that there are as many as the spec says.
void MatchReplicas(State& state, LiveJob& job);

}  // namespace drover::core
