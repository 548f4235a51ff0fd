#include "master/core/jobs/spares.h"

#include "common/base/limits.h"
#include "master/core/jobs/attempts.h"
#include "master/core/queues/scheduler_view.h"

namespace drover::core {
namespace {

JobId SpareOf(JobId job, int rank) { return JobId{-(Raw(job) * limits::kTasksPerJob + rank)}; }

}  // namespace

JobId OwnerOf(JobId id) { return IsSpare(id) ? JobId{-Raw(id) / limits::kTasksPerJob} : id; }

JobId HolderOf(const v1::Attempt& attempt) {
  const JobId job{attempt.job_id()};
  return attempt.spare() ? SpareOf(job, attempt.rank()) : job;
}

void WantSpare(LiveJob& job, const Gang* gang) {
  const int rank = gang != nullptr ? gang->ranks.front().front() : -1;
  if (const int before = std::exchange(job.next_spare, rank); before != rank) {
    if (before >= 0) job.pool->scheduler.RemoveJob(SpareOf(job.id(), before));
    if (rank >= 0) AddSpare(job, SpareOf(job.id(), rank));
  }
  if (rank >= 0) job.pool->scheduler.SetDemand(SpareOf(job.id(), rank), gang->demand);
}

void AddSpare(const LiveJob& job, JobId spare) {
  job.pool->scheduler.AddJob(spare,
                             {.claimant = scheduler::ClaimantId{Raw(spare)},
                              .queue = job.queue->name(),
                              .user = *job.owner,
                              .spare = true},
                             {});
}

void Shrink(State& state, JobId spare, const std::string& reason) {
  LiveJob& job = state.jobs.at(OwnerOf(spare));
  const v1::Task& task = job.record.tasks(static_cast<int>(-Raw(spare) % limits::kTasksPerJob));
  StopAttempt(state, job, AttemptId{task.attempt_id()}, reason,
              FromProto(job.spec().grace_period()));
  state.Touch(job);
}

}  // namespace drover::core
