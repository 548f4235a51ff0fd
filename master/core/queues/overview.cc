#include "master/core/queues/overview.h"

#include "common/base/limits.h"
#include "master/core/jobs/explain.h"

namespace drover::core {

v1::ListWaitingResponse ListWaitingJobs(const State& state, const Pool& pool,
                                        const std::string& queue, const std::vector<JobId>& queued,
                                        const KeyFilter& can_see) {
  // The scheduler also lists spare tasks, whose identifiers are not in the job table.
  const auto is_listed = [&](JobId id) {
    auto* job = state.jobs.Find(id);
    return job != nullptr && (queue.empty() || job->queue->name() == queue) &&
           can_see(job->spec().workspace());
  };
  v1::ListWaitingResponse response;
  std::set<Reference> claimants;
  const auto add = [&](JobId id, bool in_line) {
    const LiveJob& job = state.jobs.at(id);
    if (response.waiting_size() == limits::kWaitingShown ||
        !claimants.insert(job.experiment != nullptr ? Reference(job.experiment->id()) : id).second)
      return;
    v1::Waiting& entry = *response.add_waiting();
    *entry.mutable_job() = job.FullRecord(job.record.Copy());
    *entry.mutable_why() = ExplainWork(state, job, {can_see});
    entry.set_in_line(in_line);
  };
  for (const JobId id : pool.scheduler.QueueOrder(limits::kWaitingShown, is_listed)) add(id, true);
  for (const JobId id : queued) {
    if (is_listed(id) && state.jobs.at(id).record->phase() == v1::PHASE_QUEUED) add(id, false);
  }
  return response;
}

void AddHolders(const State& state, const LiveAgent& live, const KeyFilter& can_see,
                v1::Agent& agent) {
  for (const AttemptId id : live.attempts) {
    const v1::Attempt& attempt = state.attempts.at(id);
    if (attempt.released()) continue;
    v1::Holder& holder = *agent.add_holders();
    *holder.mutable_slots() = attempt.slots();
    const v1::JobSpec& spec = state.jobs.at(JobId{attempt.job_id()}).spec();
    if (!can_see(spec.workspace())) continue;
    holder.set_job_id(attempt.job_id());
    holder.set_name(spec.name());
    holder.set_owner(attempt.owner());
    holder.set_workspace(spec.workspace());
  }
}

}  // namespace drover::core
