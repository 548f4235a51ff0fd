#include "tests/support/memory_store.h"

#include "common/model/reference.h"

namespace drover::test {

void MemoryStore::Commit(const core::Records& changes) {
  const auto put = [](auto& into, const auto& records) {
    for (const auto& [key, record] : records) into[key] = record;
  };
  all.counters = changes.counters;
  put(all.jobs, changes.jobs);
  put(all.attempts, changes.attempts);
  put(all.experiments, changes.experiments);
  put(all.agents, changes.agents);
  put(all.checkpoints, changes.checkpoints);
  put(all.queues, changes.queues);
  put(all.past_usage, changes.past_usage);
  put(all.job_specs, changes.job_specs);
  std::erase_if(all.job_specs, [](const auto& entry) { return !entry.second; });
  put(all.objects, changes.objects);
  std::erase_if(all.objects, [](const auto& entry) { return entry.second.key().empty(); });
  put(all.experiment_specs, changes.experiment_specs);
}

std::optional<core::StoredAttempt> MemoryStore::ReadStoredAttempt(AttemptId id) const {
  if (!all.attempts.contains(id)) return std::nullopt;
  const v1::Job& job = all.jobs.at(JobId{all.attempts.at(id).job_id()});
  return core::StoredAttempt{all.attempts.at(id), job, *all.job_specs.at(job.spec_digest())};
}

core::Snapshot MemoryStore::Read() const {
  core::Snapshot snapshot = {kClusterId,
                             {.counters = all.counters,
                              .agents = all.agents,
                              .queues = all.queues,
                              .past_usage = all.past_usage,
                              .objects = all.objects}};
  core::Records& live = snapshot.records;
  for (const auto& [id, experiment] : all.experiments) {
    if (IsFinished(experiment.phase())) continue;
    live.experiments[id] = experiment;
    live.experiment_specs[id] = all.experiment_specs.at(id);
  }
  for (const auto& [id, job] : all.jobs) {
    const bool is_live = !IsFinished(job.phase()) || job.lingering();
    if (is_live) live.job_specs[job.spec_digest()] = all.job_specs.at(job.spec_digest());
    if (is_live || live.experiments.contains(ExperimentId{job.trial().experiment_id()})) {
      snapshot.jobs[id] = job;
    }
  }
  for (const auto& [id, attempt] : all.attempts) {
    if (!attempt.has_exit()) live.attempts[id] = attempt;
  }
  return snapshot;
}

}  // namespace drover::test
