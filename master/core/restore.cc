#include "master/core/restore.h"

#include "master/core/experiments/experiments.h"
#include "master/core/experiments/lineage.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/jobs.h"
#include "master/core/jobs/spares.h"
#include "master/core/nodes/agents.h"
#include "master/core/nodes/availability.h"
#include "master/core/objects/objects.h"
#include "master/core/queues/queues.h"
#include "master/core/queues/shapes.h"

namespace drover::core {
namespace {

using StoredQueues = std::map<NamePair, v1::Queue>;

void AddPool(State& state, const PoolSettings& settings, const StoredQueues& queues) {
  Pool& pool = state.pools.Add(settings);
  pool.scheduler.SetTime(state.now);
  RestoreQueues(pool, queues);
}

void ApplySettings(State& state, const Settings& settings, const StoredQueues& queues) {
  state.settings = settings;
  for (const PoolSettings& pool : settings.pools) AddPool(state, pool, queues);
}

// Returns the pool. If it is no longer in the settings, it is added as retired, so that its
// remaining work can finish.
Pool& EnsurePool(State& state, const std::string& name, const StoredQueues& queues) {
  if (!state.pools.contains(name)) {
    AddPool(state,
            {.name = name, .description = "no longer in the master's settings", .retired = true},
            queues);
  }
  return state.pools.at(name);
}

// Tells the scheduler which resources a live attempt holds.
void RestoreGrant(State& state, const v1::Attempt& attempt) {
  const LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
  if (job.spec().unmanaged()) return;
  if (attempt.spare()) AddToScheduler(job, SchedulerJobOf(attempt));
  if (attempt.released()) return;
  const v1::Role& role = job.RoleOf(attempt.rank());
  scheduler::Grant grant = GrantOf(role, attempt, state.agents.at(attempt.agent()).node);
  grant.role = job.record->tasks(attempt.rank()).role();
  const bool movable = job.spec().preemptible() && job.record->tasks_size() == 1 &&
                       role.placement().constraints().empty();
  job.pool->scheduler.Restore(SchedulerJobOf(attempt), grant,
                              FromProto(job.record->run_start_time()),
                              movable ? std::optional(ShapeOf(role, 1).selector) : std::nullopt);
  if (attempt.spare() && attempt.has_kill_time())
    job.pool->scheduler.MarkLeaving(SchedulerJobOf(attempt));
}

}  // namespace

void Restore(State& state, const Settings& settings, Snapshot snapshot) {
  Records& records = snapshot.records;
  state.cluster_id = snapshot.cluster_id;
  state.jobs.RestoreLastId(records.counters.job);
  state.experiments.RestoreLastId(records.counters.experiment);
  state.attempts.RestoreLastId(records.counters.attempt);
  for (auto& [key, record] : records.objects)
    ScheduleObject(state, state.objects.FindOrAdd(key) = {std::move(record)});
  ApplySettings(state, settings, records.queues);
  const auto ensure_pool = [&](const std::string& name) -> Pool& {
    return EnsurePool(state, name, records.queues);
  };
  for (const auto& [name, agent] : records.agents) {
    if (agent.state() != v1::AGENT_STATE_LOST) ensure_pool(agent.info().pool());
    AdoptAgent(state, agent);
  }
  for (const auto& [digest, spec] : records.job_specs) state.specs.Restore(digest, spec);
  for (auto& [id, experiment] : records.experiments) {
    EnsureQueue(ensure_pool(experiment.pool()), experiment.queue());
    AdoptExperiment(state, std::move(experiment), records.experiment_specs.at(id));
  }
  while (!snapshot.jobs.empty()) {
    const JobId id = snapshot.jobs.begin()->first;
    v1::Job job = snapshot.jobs.extract(snapshot.jobs.begin()).mapped().Copy();
    LiveExperiment* experiment = nullptr;
    if (job.has_trial()) {
      experiment = &state.experiments.at(ExperimentId{job.trial().experiment_id()});
      experiment->searcher.Restore(job.trial(), IsFinished(job.phase()));
      if (IsFinished(job.phase())) RememberParent(*experiment, job);
    }
    if (IsFinished(job.phase()) && !job.lingering()) continue;
    EnsureQueue(ensure_pool(job.pool()), job.queue());
    SharedSpec& spec = state.specs.at(job.spec_digest());
    AdoptJob(state, std::move(job), spec, experiment);
    state.jobs.PackIfWaiting(id);
  }
  for (auto& [id, record] : records.attempts)
    RestoreGrant(state, AdoptAttempt(state, std::move(record)));
  for (const auto& [key, usage] : records.past_usage) {
    state.jobs.AddOwner(key.second);
    if (Pool* pool = state.pools.Find(key.first)) RestorePastUsage(*pool, key.second, usage);
  }
}

void ReplacePools(State& state, const Settings& settings) {
  const PoolTable::Pools old_pools = state.pools.TakeAll();
  StoredQueues queues;
  for (const auto& [name, pool] : old_pools) {
    for (const auto& [queue, record] : pool.queues) queues[{name, queue}] = record;
  }
  ApplySettings(state, settings, queues);
  for (auto& [name, agent] : state.agents) {
    if (agent.pool == nullptr) continue;
    agent.pool = &EnsurePool(state, agent.pool->settings.name, queues);
    UpdateNode(agent);
    if (agent.record.has_health()) state.agents.SetReviewTime(agent, state.now);
  }
  for (const ExperimentId id : state.experiments.SortedIds()) {
    const v1::Experiment& record = *state.experiments.at(id).record;
    EnsureQueue(EnsurePool(state, record.pool(), queues), record.queue());
  }
  for (const JobId id : state.jobs.SortedIds()) {
    LiveJob& job = state.jobs.at(id);
    Pool& pool = EnsurePool(state, job.pool->settings.name, queues);
    EnsureQueue(pool, job.queue->name());
    Enqueue(job, pool, job.queue->name());
    job.next_spare = -1;
    state.jobs.MarkUnsettled(id);
  }
  for (const AttemptId id : state.attempts.SortedIds()) RestoreGrant(state, state.attempts.at(id));
  for (auto& [name, pool] : state.pools) {
    for (const std::string& owner :
         old_pools.contains(name) ? state.jobs.owners() : std::set<std::string>()) {
      if (const auto usage = old_pools.at(name).scheduler.PastUsageOf(owner))
        pool.scheduler.SetPastUsage(owner, *usage);
      pool.scheduler.SetRunTimes(owner, old_pools.at(name).scheduler.RunTimesOf(owner));
    }
  }
}

}  // namespace drover::core
