#include "master/core/nodes/agents.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/base/limits.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "master/core/jobs/attempts.h"
#include "master/core/jobs/checkpoints.h"
#include "master/core/jobs/failure_attribution.h"
#include "master/core/jobs/launch.h"
#include "master/core/jobs/pods.h"
#include "master/core/nodes/availability.h"

namespace drover::core {
namespace {

// How long a stale attempt, which the master has given up, gets to save its work. Nothing is placed
// on its node meanwhile.
constexpr absl::Duration kStaleGrace = absl::Seconds(30);
// For how long the master may suspect its own link, and give up no agent.
constexpr absl::Duration kLongestOutage = absl::Hours(1);

void SetAgentState(State& state, LiveAgent& agent, v1::AgentState next) {
  agent.record.set_state(next);
  *agent.record.mutable_state_time() = ToProto(state.now);
  state.agents.SetLoseTime(agent, next == v1::AGENT_STATE_DISCONNECTED
                                      ? state.now + agent.pool->settings.reconnect_wait
                                      : absl::InfiniteFuture());
  state.Touch(agent);
}

absl::Status CheckHello(const State& state, const v1::Hello& hello) {
  const v1::AgentInfo& info = hello.info();
  if (info.name().empty() || info.name().size() > limits::kNameBytes || !IsText(info.name())) {
    return Invalid("agent_id must be text of 1 to ", limits::kNameBytes, " bytes");
  }
  if (info.devices_size() > limits::kSlotsPerAgent) {
    return Invalid("an agent may have at most ", limits::kSlotsPerAgent, " slots");
  }
  if (info.labels_size() + info.taints_size() > limits::kLabels ||
      info.resources_size() > limits::kNamedResources) {
    return Invalid("an agent may have at most ", limits::kLabels, " labels and taints, and ",
                   limits::kNamedResources, " resources");
  }
  if (!state.pools.contains(info.pool())) {
    return absl::NotFoundError(absl::StrCat("the master has no pool ", Quote(info.pool())));
  }
  // Accepting the agent would kill the other cluster's tasks as stale.
  if (!hello.attempt_ids().empty() && hello.cluster_id() != state.cluster_id) {
    return absl::FailedPreconditionError(
        "the agent has tasks of another cluster; check the master's address and database, or "
        "end them and empty the agent's state_dir");
  }
  const LiveAgent* existing = state.agents.Find(info.name());
  if (existing != nullptr && existing->session &&
      existing->record.info().instance() != info.instance()) {
    return absl::AlreadyExistsError(absl::StrCat(
        "another agent is connected as ", Quote(info.name()), "; give each its own agent_id"));
  }
  return absl::OkStatus();
}

bool KeepsItsSlots(const v1::Attempt& attempt, const v1::AgentInfo& before,
                   const v1::AgentInfo& after) {
  return before.pool() == after.pool() &&
         std::all_of(attempt.slots().begin(), attempt.slots().end(), [&](int slot) {
           return slot < after.devices_size() &&
                  after.devices(slot).uuid() == before.devices(slot).uuid();
         });
}

// Ends the attempts that cannot go on, judging by the agent's Hello and its previous record.
void GiveUpMissingAttempts(State& state, LiveAgent& agent, const v1::AgentInfo& info,
                           const absl::flat_hash_set<AttemptId>& present) {
  const v1::AgentInfo& before = agent.record.info();
  // The agent does not sync its disk before it starts a task. So a missing attempt is known never
  // to have run only if the agent has the same state folder and the node has not rebooted.
  const bool state_intact =
      before.instance() == info.instance() && before.boot_id() == info.boot_id();
  for (const AttemptId id : absl::btree_set<AttemptId>(agent.attempts)) {
    const v1::Attempt& attempt = state.attempts.at(id);
    if (!KeepsItsSlots(attempt, before, info)) {
      GiveUpAttempt(state, id, v1::EXIT_REASON_LOST,
                    absl::StrCat("agent ", agent.name(), " came back with other devices or pool"));
    } else if (present.contains(id)) {
      continue;
    } else if (!state_intact || attempt.has_start_time()) {
      GiveUpAttempt(state, id, v1::EXIT_REASON_LOST,
                    absl::StrCat("agent ", agent.name(), " came back without it"));
    } else if (attempt.has_kill_time()) {
      GiveUpAttempt(state, id, v1::EXIT_REASON_STOPPED, "it was stopped before it started");
    }
  }
}

// Replaces the agent's info, but keeps each device's previously recorded fault. Returns the faults
// in the new info, so that the caller can handle those that are new.
v1::Health ReplaceInfo(LiveAgent& agent, v1::AgentInfo info) {
  absl::flat_hash_map<std::string, std::string> recorded_faults;
  for (const v1::Device& device : agent.record.info().devices())
    recorded_faults[device.uuid()] = device.fault();
  v1::Health health;
  for (v1::Device& device : *info.mutable_devices()) {
    if (!device.fault().empty()) (*health.mutable_faults())[device.uuid()] = device.fault();
    device.set_fault(recorded_faults[device.uuid()]);
  }
  *agent.record.mutable_info() = std::move(info);
  return health;
}

// Restarts the job's time limit if no task of this run has started, so that the time for which its
// agent was unreachable does not count.
void RestartTimeLimit(State& state, LiveJob& job) {
  const auto has_begun = [&](const v1::Task& task) {
    return task.attempt_id() >= job.record->run_first_attempt() &&
           task.state() != v1::TASK_STATE_STARTING;
  };
  if (!job.spec().has_time_limit() ||
      std::any_of(job.record->tasks().begin(), job.record->tasks().end(), has_begun))
    return;
  *job.record->mutable_run_start_time() = ToProto(state.now);
  state.Touch(job);
}

void StopStaleAttempt(State& state, const LiveAgent& agent, AttemptId id) {
  v1::MasterMessage message;
  message.mutable_stop()->set_attempt_id(Raw(id));
  message.mutable_stop()->set_given_up(true);
  *message.mutable_stop()->mutable_grace() = ToProto(kStaleGrace);
  state.Send(agent, std::move(message));
}

void ResendCommands(State& state, LiveAgent& agent, const absl::flat_hash_set<AttemptId>& present) {
  for (const AttemptId id : agent.attempts) {
    const v1::Attempt& attempt = state.attempts.at(id);
    LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
    if (!present.contains(id)) {
      RestartTimeLimit(state, job);
      SendStarts(state, job, {&attempt});
    } else if (HasPodEnvironment(job)) {
      SendPodEnvironment(state, job, &attempt);
    }
    if (attempt.has_kill_time()) SendStop(state, attempt);
    AskToConfirm(state, job, attempt);
    ResendGathers(state, job, attempt);
    state.jobs.MarkUnsettled(job.id());
  }
  for (const AttemptId id : agent.stale) StopStaleAttempt(state, agent, id);
}

}  // namespace

void AdoptAgent(State& state, const v1::Agent& record) {
  LiveAgent& agent = state.agents.FindOrAdd(record.info().name(), state.now);
  agent.record = record;
  // The review waits for the attempts, which are restored later.
  if (record.has_health() || record.closure().has_deadline())
    state.agents.SetReviewTime(agent, state.now);
  if (record.state() == v1::AGENT_STATE_LOST) return;
  agent.pool = &state.pools.at(record.info().pool());
  SetAgentState(state, agent, v1::AGENT_STATE_DISCONNECTED);
  UpdateNode(agent);
  if (!record.health().hold_reason().empty())
    state.agents.WatchlistOf(record.info().pool()).held.insert(agent.node);
}

absl::Status ConnectAgent(State& state, SessionId session, const v1::Hello& hello) {
  RETURN_IF_ERROR(CheckHello(state, hello));
  LiveAgent& agent = state.agents.FindOrAdd(hello.info().name(), state.now);
  if (state.agents.MostAreDisconnected()) state.outage_end = state.now;
  state.agents.SetSession(agent, std::nullopt);
  absl::flat_hash_set<AttemptId> present;
  for (const AttemptId id : agent.attempts) state.attempts.ForgetSigns(id);
  for (const int64_t id : hello.attempt_ids()) present.insert(AttemptId{id});
  GiveUpMissingAttempts(state, agent, hello.info(), present);

  Pool* pool = &state.pools.at(hello.info().pool());
  if (agent.pool != nullptr && agent.pool != pool) {
    agent.pool->scheduler.RemoveNode(agent.node);
    state.agents.Unwatch(agent);
  }
  agent.pool = pool;
  state.agents.SetSession(agent, session);
  const v1::Health health = ReplaceInfo(agent, hello.info());
  agent.stale.clear();
  for (const AttemptId id : present) {
    if (!agent.attempts.contains(id)) agent.stale.insert(id);
  }
  SetAgentState(state, agent, v1::AGENT_STATE_CONNECTED);
  ReviewNode(state, agent);

  v1::MasterMessage welcome;
  welcome.mutable_welcome()->set_cluster_id(state.cluster_id);
  welcome.mutable_welcome()->set_shared_storage(state.settings.shared_storage);
  state.Send(agent, std::move(welcome));
  ResendCommands(state, agent, present);
  HandleDeviceFaults(state, agent, health);
  return absl::OkStatus();
}

void DisconnectAgent(State& state, LiveAgent& agent) {
  state.agents.SetSession(agent, std::nullopt);
  SetAgentState(state, agent, v1::AGENT_STATE_DISCONNECTED);
  UpdateNode(agent);
  ReconsiderJobsOn(state, agent);
}

void ReconsiderJobsOn(State& state, const LiveAgent& agent) {
  for (const AttemptId id : agent.attempts)
    state.jobs.MarkUnsettled(JobId{state.attempts.at(id).job_id()});
}

void HandleReconnectTimeout(State& state, LiveAgent& agent) {
  const absl::Duration wait = agent.pool->settings.reconnect_wait;
  const absl::Duration silence =
      state.now - std::max(FromProto(agent.record.state_time()), state.listening_since);
  if (const absl::Duration again = std::min(wait, kReturnWait);
      silence < kLongestOutage &&
      (state.agents.MostAreDisconnected() || state.now - state.outage_end < again))
    return state.agents.SetLoseTime(agent, state.now + std::max(again, absl::Seconds(1)));
  LoseAgent(state, agent,
            "out of contact for " +
                RoughDuration(std::max(wait, absl::Trunc(silence, absl::Minutes(1)))));
}

void AbandonAttempt(State& state, AttemptId id, const std::string& cause) {
  LiveAgent& agent = state.agents.at(state.attempts.at(id).agent());
  GiveUpAttempt(state, id, v1::EXIT_REASON_AGENT_LOST,
                absl::StrCat("agent ", agent.name(), " was lost: ", cause));
  if (!agent.session) return;
  agent.stale.insert(id);
  UpdateNode(agent);
  StopStaleAttempt(state, agent, id);
}

void HandleReport(State& state, LiveAgent& agent, const v1::Report& report) {
  const AttemptId id{report.attempt_id()};
  if (agent.stale.contains(id))
    return state.effects.late_reports.push_back({*agent.session, report});
  v1::MasterMessage message = AckOf(report);
  if (agent.attempts.contains(id)) {
    v1::Attempt& attempt = state.attempts.at(id);
    const LiveJob& job = state.jobs.at(JobId{attempt.job_id()});
    ApplyReport(state, attempt, report);
    message.mutable_ack()->set_ends_run(job.attempts == 0);
    if (report.has_exit()) state.exit_acks.emplace_back(state.effects.commands.size(), job.id());
  }
  state.Send(agent, std::move(message));
}

v1::MasterMessage AckOf(const v1::Report& report) {
  v1::MasterMessage message;
  message.mutable_ack()->set_attempt_id(report.attempt_id());
  message.mutable_ack()->set_sequence(report.sequence());
  return message;
}

void LoseAgent(State& state, LiveAgent& agent, const std::string& cause) {
  const std::string message = absl::StrCat("agent ", agent.name(), " was lost: ", cause);
  while (!agent.attempts.empty()) {
    GiveUpAttempt(state, *agent.attempts.begin(), v1::EXIT_REASON_AGENT_LOST, message);
  }
  SetAgentState(state, agent, v1::AGENT_STATE_LOST);
  state.agents.Unwatch(agent);
  std::exchange(agent.pool, nullptr)->scheduler.RemoveNode(agent.node);
}

void ForgetAgent(State& state, const std::string& name, const std::string& cause) {
  LiveAgent* agent = state.agents.Find(name);
  if (agent == nullptr) return;
  if (agent->session) DisconnectAgent(state, *agent);
  if (agent->pool != nullptr) LoseAgent(state, *agent, cause);
  state.agents.Remove(*agent);
}

}  // namespace drover::core
