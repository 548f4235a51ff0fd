#include "master/core/restore.h"

#include "master/core/agents.h"
#include "master/core/attempts.h"
#include "master/core/experiments.h"
#include "master/core/jobs.h"
#include "master/core/objects.h"
#include "master/core/queues.h"
#include "master/core/shapes.h"
#include "master/core/spares.h"

namespace drover::core {

void Restore(State& state, const Settings& settings, Snapshot snapshot) {
  Records& records = snapshot.records;
  state.cluster_id = snapshot.cluster_id;
  state.launch_error = settings.launch_error;
  state.volume_root = settings.volume_root;
  state.counters = records.counters;
  for (auto& [key, record] : records.objects)
    ScheduleObject(state, state.objects[key] = {std::move(record)});

  const auto add_pool = [&](const PoolSettings& given) {
    Pool& pool = state.pools.try_emplace(given.name, given).first->second;
    pool.scheduler.SetTime(state.now);
    RestoreQueues(pool, records.queues);
  };
  for (const PoolSettings& pool : settings.pools) add_pool(pool);
  // A pool that was taken out of the settings lives on for the work that it still has.
  const auto keep_pool = [&](const std::string& name) -> Pool& {
    if (!state.pools.contains(name))
      add_pool(
          {.name = name, .description = "no longer in the master's settings", .retired = true});
    return state.pools.at(name);
  };
  for (const auto& [name, agent] : records.agents) {
    if (agent.state() != v1::AGENT_STATE_LOST) keep_pool(agent.info().pool());
    AdoptAgent(state, agent);
  }
  for (const auto& [digest, spec] : records.job_specs) state.specs[digest] = {digest, spec};
  for (auto& [id, experiment] : records.experiments) {
    KeepQueue(keep_pool(experiment.pool()), experiment.queue());
    AdoptExperiment(state, std::move(experiment), records.experiment_specs.at(id));
  }
  while (!records.jobs.empty()) {
    v1::Job job = std::move(records.jobs.extract(records.jobs.begin()).mapped());
    LiveExperiment* experiment = nullptr;
    if (job.has_trial()) {
      experiment = &state.experiments.at(ExperimentId{job.trial().experiment_id()});
      experiment->searcher.Recall(job.trial(), IsFinished(job.phase()));
    }
    if (IsFinished(job.phase()) && !job.lingering()) continue;
    KeepQueue(keep_pool(job.pool()), job.queue());
    SharedSpec& spec = state.specs.at(job.spec_digest());
    AdoptJob(state, std::move(job), spec, experiment);
  }
  for (auto& [id, record] : records.attempts) {
    const v1::Attempt& attempt = AdoptAttempt(state, std::move(record));
    const LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
    if (attempt.spare()) AddSpare(job, HolderOf(attempt));
    job.pool->scheduler.Restore(
        HolderOf(attempt),
        GrantOf(job.RoleOf(attempt.rank()), attempt, state.agents.at(attempt.agent()).node),
        FromProto(job.record.run_start_time()));
    if (attempt.spare() && attempt.has_kill_time())
      job.pool->scheduler.MarkLeaving(HolderOf(attempt));
  }
  for (const auto& [key, past] : records.past_usage) {
    if (const auto pool = state.pools.find(key.first); pool != state.pools.end()) {
      pool->second.scheduler.SetPastUsage(key.second, {past.share(), FromProto(past.time())});
    }
  }
}

}  // namespace drover::core
