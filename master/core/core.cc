#include "master/core/core.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/status.h"
#include "master/core/agents.h"
#include "master/core/attempts.h"
#include "master/core/experiments.h"
#include "master/core/explain.h"
#include "master/core/gang.h"
#include "master/core/jobs.h"
#include "master/core/restore.h"
#include "master/core/submit.h"

namespace drover::core {
namespace {

// Calls `use` with the live job or experiment that a reference names.
template <typename Use>
std::invoke_result_t<Use, LiveJob&> WithTarget(State& state, Reference target, Use use) {
  if (target.is_job()) {
    if (const auto job = state.jobs.find(JobId{target.id}); job != state.jobs.end()) {
      return use(job->second);
    }
  } else if (const auto experiment = state.experiments.find(ExperimentId{target.id});
             experiment != state.experiments.end()) {
    return use(experiment->second);
  }
  return absl::NotFoundError(target.ToString() + " is not live");
}

const LiveExperiment* ParentOf(const LiveJob& job) { return job.experiment; }
const LiveExperiment* ParentOf(const LiveExperiment& /*experiment*/) { return nullptr; }

// Trials show their experiment's claim.
void ShareClaim(State& /*state*/, const LiveJob& /*job*/) {}
void ShareClaim(State& state, const LiveExperiment& experiment) {
  for (const JobId id : experiment.trials) {
    LiveJob& trial = state.jobs.at(id);
    trial.record.set_priority(experiment.record.priority());
    trial.record.set_weight(experiment.record.weight());
    state.Touch(trial);
  }
}

void CarryOut(State& state, const scheduler::Plan& plan) {
  for (const scheduler::Placement& placement : plan.placements) StartAttempts(state, placement);
  for (const auto& [victim, beneficiary] : plan.evictions) {
    LiveJob& job = state.jobs.at(victim);
    if (job.attempts == 0) continue;  // It only had a reservation.
    Raise(state, job, {v1::EVENT_EVICTED, "preempted for " + Reference(beneficiary).ToString()});
  }
}

v1::Pool Summarize(const Pool& pool) {
  const scheduler::Options& options = pool.settings.scheduler;
  v1::Pool summary;
  summary.set_name(pool.settings.name);
  summary.set_description(pool.settings.description);
  summary.set_scheduler(PolicyName(options.policy));
  summary.set_fitting_policy(options.fitting == scheduler::Fitting::kBest ? "best" : "worst");
  summary.set_preemption(options.preempts());
  summary.set_jobs_waiting(pool.scheduler.waiting_jobs());
  for (const auto& [id, node] : pool.scheduler.nodes().nodes()) {
    summary.set_agents(summary.agents() + 1);
    summary.set_slots(summary.slots() + node.capacity.slots);
    summary.set_slots_used(summary.slots_used() + node.capacity.slots - node.free.slots);
  }
  return summary;
}

}  // namespace

Core::Core(const Settings& settings, Snapshot snapshot, absl::Time now)
    : state_(std::make_unique<State>()) {
  state_->now = now;
  Restore(*state_, settings, std::move(snapshot));
}

Core::~Core() = default;

void Core::SetTime(absl::Time now) { state_->now = now; }

absl::StatusOr<v1::SubmitResponse> Core::Submit(Submission submission) {
  return Accept(*state_, std::move(submission));
}

absl::StatusOr<v1::Phase> Core::Control(Reference target, v1::Action action,
                                        const std::string& user) {
  return WithTarget(*state_, target, [&](auto& live) -> absl::StatusOr<v1::Phase> {
    if (action != v1::ACTION_CANCEL && IsEnding(live.record.phase())) {
      return absl::FailedPreconditionError(
          absl::StrCat(target.ToString(), " is already ", PhaseName(live.record.phase())));
    }
    const LiveExperiment* parent = ParentOf(live);
    if (action == v1::ACTION_RESUME && parent != nullptr && !IsActive(parent->record.phase())) {
      return absl::FailedPreconditionError(absl::StrCat(target.ToString(), " is paused with ",
                                                        Reference(parent->id()).ToString(),
                                                        "; resume that"));
    }
    const char* verb = action == v1::ACTION_PAUSE    ? "paused"
                       : action == v1::ACTION_RESUME ? "resumed"
                                                     : "canceled";
    Advance(*state_, live, TriggerOf(action), absl::StrCat(verb, " by ", user));
    return live.record.phase();
  });
}

absl::StatusOr<v1::UpdateResponse> Core::Update(Reference target, std::optional<int> priority,
                                                std::optional<double> weight) {
  return WithTarget(*state_, target, [&](auto& live) -> absl::StatusOr<v1::UpdateResponse> {
    if (const LiveExperiment* parent = ParentOf(live)) {
      return absl::FailedPreconditionError(
          absl::StrCat(target.ToString(), " is a trial, and has the priority and weight of ",
                       Reference(parent->id()).ToString(), "; change those"));
    }
    if (priority) live.record.set_priority(*priority);
    if (weight) live.record.set_weight(*weight);
    state_->Touch(live);
    ShareClaim(*state_, live);
    Pool& pool = state_->pools.at(live.record.pool());
    pool.scheduler.SetClaim(ClaimantOf(target), ClaimOf(live));
    v1::UpdateResponse response;
    for (std::string& warning : IdleClaims(pool, priority.has_value(), weight.has_value())) {
      response.add_warnings(std::move(warning));
    }
    return response;
  });
}

absl::Status Core::Connect(SessionId session, const v1::Hello& hello) {
  return ConnectAgent(*state_, session, hello);
}

void Core::Disconnect(SessionId session) {
  const auto agent = state_->agent_of_session.find(session);
  if (agent != state_->agent_of_session.end()) DisconnectAgent(*state_, *agent->second);
}

void Core::Report(SessionId session, const v1::Report& report) {
  const auto agent = state_->agent_of_session.find(session);
  if (agent != state_->agent_of_session.end()) TakeReport(*state_, *agent->second, report);
}

absl::Time Core::NextTimer() const {
  const auto first = [](const auto& timers) {
    return timers.empty() ? absl::InfiniteFuture() : timers.begin()->first;
  };
  return std::min(first(state_->job_timers), first(state_->agent_timers));
}

void Core::FireTimers() {
  State& state = *state_;
  while (!state.agent_timers.empty() && state.agent_timers.begin()->first <= state.now) {
    LoseAgent(state, *state.agent_of_node.at(Raw(state.agent_timers.begin()->second)));
  }
  for (const auto& [time, id] : state.job_timers) {
    if (time > state.now) break;
    state.unsettled_jobs.insert(id);
  }
}

void Core::RestartReconnectWaits() {
  for (auto& [name, agent] : state_->agents) {
    if (agent.record.state() != v1::AGENT_STATE_DISCONNECTED) continue;
    state_->SetLoseTime(agent, state_->now + agent.pool->settings.reconnect_wait);
  }
}

void Core::Settle() {
  State& state = *state_;
  const auto settled = [&] {
    return state.unsettled_jobs.empty() && state.unsettled_experiments.empty();
  };
  do {
    while (!settled()) {
      if (!state.unsettled_jobs.empty()) {
        Reconcile(state, state.jobs.at(*state.unsettled_jobs.begin()));
      } else {
        Reconcile(state, state.experiments.at(*state.unsettled_experiments.begin()));
      }
    }
    for (auto& [name, pool] : state.pools) CarryOut(state, pool.scheduler.Schedule());
  } while (!settled());
}

Effects Core::TakeEffects() {
  State& state = *state_;
  Effects effects = std::exchange(state.effects, {});
  Records& changes = effects.changes;
  changes.counters = state.counters;
  for (const JobId id : std::exchange(state.changed_jobs, {})) {
    changes.jobs[id] = state.jobs.at(id).record;
  }
  for (const AttemptId id : std::exchange(state.changed_attempts, {})) {
    changes.attempts[id] = state.attempts.at(id);
  }
  for (const ExperimentId id : std::exchange(state.changed_experiments, {})) {
    changes.experiments[id] = state.experiments.at(id).record;
  }
  return effects;
}

absl::StatusOr<std::string> Core::Explain(Reference target) {
  Settle();
  return WithTarget(*state_, target,
                    [&](auto& live) -> absl::StatusOr<std::string> { return Why(*state_, live); });
}

std::vector<v1::Agent> Core::Agents(const std::string& pool, const std::string& after,
                                    int limit) const {
  std::vector<v1::Agent> agents;
  for (auto entry = state_->agents.upper_bound(after);
       entry != state_->agents.end() && std::ssize(agents) < limit; ++entry) {
    const LiveAgent& live = entry->second;
    if (!pool.empty() && live.record.info().pool() != pool) continue;
    v1::Agent& agent = agents.emplace_back(live.record);
    agent.set_attempts(static_cast<int>(live.attempts.size()));
    for (const AttemptId id : live.attempts) {
      agent.set_slots_used(agent.slots_used() + state_->attempts.at(id).slots_size());
    }
  }
  return agents;
}

std::vector<v1::Pool> Core::Pools() const {
  std::vector<v1::Pool> pools;
  pools.reserve(state_->pools.size());
  for (const auto& [name, pool] : state_->pools) pools.push_back(Summarize(pool));
  return pools;
}

std::optional<SessionId> Core::SessionNear(const std::string& preferred) const {
  const auto wanted = state_->agents.find(preferred);
  if (wanted != state_->agents.end() && wanted->second.session) return wanted->second.session;
  std::optional<SessionId> any;
  for (const auto& [name, agent] : state_->agents) {
    if (!agent.session) continue;
    any = agent.session;
    if (wanted == state_->agents.end() ||
        agent.record.info().pool() == wanted->second.record.info().pool()) {
      break;
    }
  }
  return any;
}

}  // namespace drover::core
