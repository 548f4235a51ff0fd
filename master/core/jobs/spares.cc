#include "master/core/jobs/spares.h"

#include "common/base/limits.h"
#include "master/core/jobs/attempts.h"
#include "master/core/queues/scheduler_view.h"

namespace drover::core {
namespace {

JobId SpareIdOf(JobId job, int rank) { return JobId{-(Raw(job) * limits::kTasksPerJob + rank)}; }

}  // namespace

JobId RealJobOf(JobId id) { return IsSpare(id) ? JobId{-Raw(id) / limits::kTasksPerJob} : id; }

JobId SchedulerJobOf(const v1::Attempt& attempt) {
  const JobId job{attempt.job_id()};
  return attempt.spare() ? SpareIdOf(job, attempt.rank()) : job;
}

void SetSpareDemand(LiveJob& job, const Gang* gang) {
  const int rank = gang != nullptr ? gang->ranks.front().front() : -1;
  if (const int old_rank = std::exchange(job.next_spare, rank); old_rank != rank) {
    if (old_rank >= 0) job.pool->scheduler.RemoveJob(SpareIdOf(job.id(), old_rank));
    if (rank >= 0) AddToScheduler(job, SpareIdOf(job.id(), rank));
  }
  if (rank >= 0) job.pool->scheduler.SetDemand(SpareIdOf(job.id(), rank), gang->demand);
}

void StopSpare(State& state, JobId spare, const std::string& reason) {
  LiveJob& job = state.jobs.at(RealJobOf(spare));
  const v1::Task& task = job.record->tasks(static_cast<int>(-Raw(spare) % limits::kTasksPerJob));
  StopAttempt(state, job, AttemptId{task.attempt_id()}, reason,
              FromProto(job.spec().grace_period()));
  state.Touch(job);
}

}  // namespace drover::core
