#include "master/core/jobs/tasks.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "master/core/jobs/attempts.h"

namespace drover::core {

int CountTasks(const v1::Job& job) {
  return static_cast<int>(
      std::count_if(job.tasks().begin(), job.tasks().end(),
                    [](const v1::Task& task) { return task.state() != v1::TASK_STATE_REMOVED; }));
}

std::string TaskPrefix(const LiveJob& job, int rank) {
  if (job.record->tasks_size() == 1) return "";
  return absl::StrCat(job.RoleOf(rank).name(), "-", job.record->tasks(rank).replica(), ": ");
}

void Requeue(const LiveJob& job, v1::Task& task) {
  const v1::Role& role = job.spec().roles(task.role());
  const bool surplus = task.replica() >= role.replicas() && !role.may_span();
  task.set_state(surplus ? v1::TASK_STATE_REMOVED : v1::TASK_STATE_PENDING);
  task.clear_spare();
  task.clear_unready();
}

void StopTask(State& state, LiveJob& job, const v1::Task& task, absl::Duration grace) {
  if (!IsLive(task)) return;
  StopAttempt(state, job, AttemptId{task.attempt_id()}, job.record->reason(),
              std::min(grace, FromProto(job.spec().grace_period())));
}

void StopTasks(State& state, LiveJob& job, absl::Duration grace) {
  for (const v1::Task& task : job.record->tasks()) StopTask(state, job, task, grace);
}

void MatchReplicas(State& state, LiveJob& job) {
  const v1::JobSpec& spec = job.spec();
  std::vector<int> present(spec.roles_size());
  for (v1::Task& task : *job.record->mutable_tasks()) {
    ++present[task.role()];
    const bool surplus = task.replica() >= spec.roles(task.role()).replicas();
    if (surplus) StopTask(state, job, task, absl::InfiniteDuration());
    if (!IsLive(task) && (surplus || task.state() == v1::TASK_STATE_REMOVED)) Requeue(job, task);
  }
  for (int role = 0; role < spec.roles_size(); ++role) {
    for (int replica = present[role]; replica < spec.roles(role).replicas(); ++replica) {
      v1::Task& task = *job.record->add_tasks();
      task.set_role(role);
      task.set_replica(replica);
    }
  }
}

}  // namespace drover::core
