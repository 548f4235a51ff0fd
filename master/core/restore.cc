#include "master/core/restore.h"

#include "master/core/agents.h"
#include "master/core/attempts.h"
#include "master/core/experiments.h"
#include "master/core/gang.h"
#include "master/core/jobs.h"

namespace drover::core {

void Restore(State& state, const Settings& settings, Snapshot snapshot) {
  Records& records = snapshot.records;
  state.cluster_id = snapshot.cluster_id;
  state.launch_error = settings.launch_error;
  state.counters = records.counters;

  for (const PoolSettings& pool : settings.pools) state.pools.try_emplace(pool.name, pool);
  // A pool that was taken out of the settings lives on for the work that it still has.
  const auto keep_pool = [&](const std::string& name) {
    if (state.pools.contains(name)) return;
    state.pools.try_emplace(name, PoolSettings{name, "no longer in the master's settings"});
  };
  for (const auto& [name, agent] : records.agents) {
    if (agent.state() != v1::AGENT_STATE_LOST) keep_pool(agent.info().pool());
    AdoptAgent(state, agent);
  }
  for (const auto& [digest, spec] : records.job_specs) state.specs[digest] = {digest, spec};
  for (auto& [id, experiment] : records.experiments) {
    keep_pool(experiment.pool());
    AdoptExperiment(state, std::move(experiment), records.experiment_specs.at(id));
  }
  for (auto& [id, job] : records.jobs) {
    LiveExperiment* experiment = nullptr;
    if (job.has_trial()) {
      experiment = &state.experiments.at(ExperimentId{job.trial().experiment_id()});
      experiment->searcher.Recall(job.trial(), IsFinished(job.phase()));
    }
    if (IsFinished(job.phase())) continue;
    keep_pool(job.pool());
    SharedSpec& spec = state.specs.at(job.spec_digest());
    AdoptJob(state, std::move(job), spec, experiment);
  }
  for (auto& [id, record] : records.attempts) {
    const v1::Attempt& attempt = AdoptAttempt(state, std::move(record));
    const LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
    job.pool->scheduler.Hold(job.id(), GrantOf(job.RoleOf(attempt.rank()), attempt,
                                               state.agents.at(attempt.agent()).node));
  }
}

}  // namespace drover::core
