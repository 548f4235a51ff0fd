#include "master/core/jobs/failure_attribution.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "master/core/jobs/attempts.h"
#include "master/core/jobs/gang.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"
#include "master/core/nodes/agents.h"
#include "master/core/nodes/quarantine.h"

namespace drover::core {
namespace {

// How long to wait for a connected agent to confirm an attempt. Kubernetes takes nearly a minute to
// notice a dead node.
constexpr absl::Duration kConfirmTimeout = absl::Minutes(2);
// How long a peer's agent may be silent, when the failed task's own agent has answered.
constexpr absl::Duration kSilenceTimeout = absl::Milliseconds(2500);
// On how many agents a task may fail to start for free, and for how long it then avoids them.
constexpr int kMaxUnfitAgents = 3;
constexpr absl::Duration kUnfitTime = absl::Minutes(10);
// A task that fails within this time after a peer was lost counts as lost too.
constexpr absl::Duration kLossWindow = absl::Minutes(1);

// How many GPU faults in a row cost the job no restart, and how many fail it even if it has
// restarts left.
constexpr int kMaxUncountedFaults = 2;
constexpr int kFatalFaults = 8;

bool RanForLong(const State& state, const v1::Attempt& attempt) {
  return attempt.has_start_time() && state.now - FromProto(attempt.start_time()) > absl::Hours(1);
}

bool Failed(const v1::Attempt& attempt) {
  return OutcomeOf(attempt.exit()) == v1::EVENT_TASK_FAILED;
}

template <typename Visit>
void ForEachLiveAttempt(const State& state, const LiveJob& job, Visit visit) {
  for (const v1::Task& task : job.record->tasks()) {
    if (IsLive(task)) visit(state.attempts.at(AttemptId{task.attempt_id()}));
  }
}

// Returns when a peer counts as lost, because its agent has not answered since a task failed. The
// wait runs from the answer of that task's own agent, so a master that is slow or cut off blames
// nobody.
absl::Time SilenceDeadline(const State& state, const LiveJob& job, const v1::Attempt& peer) {
  const v1::Attempt& failed = job.record->troubles().unjudged(0);
  const absl::Time failure = FromProto(failed.end_time());
  const LiveAgent& agent = state.agents.at(peer.agent());
  const LiveAgent* witness = state.agents.Find(failed.agent());
  if (state.attempts.IsConfirmed(AttemptId{peer.id()}) || witness == nullptr)
    return absl::InfiniteFuture();
  if (!agent.session && FromProto(agent.record.state_time()) <= state.listening_since)
    return std::max(failure, state.listening_since + kReturnWait);
  // A task that was placed since has not been asked.
  if (agent.session && (!agent.heard_time || *agent.heard_time > failure ||
                        FromProto(peer.create_time()) >= failure))
    return absl::InfiniteFuture();
  if (witness->heard_time > failure) return *witness->heard_time + kSilenceTimeout;
  return agent.session ? absl::InfiniteFuture() : failure + kReturnWait;
}

// Returns when the master stops waiting for this peer's confirmation. A disconnected agent has no
// deadline here, since it will either reconnect or be given up.
absl::Time ConfirmationDeadline(const State& state, const LiveJob& job, const v1::Attempt& peer) {
  const LiveAgent& agent = state.agents.at(peer.agent());
  if (state.attempts.IsConfirmed(AttemptId{peer.id()})) return absl::InfinitePast();
  if (!agent.session) return absl::InfiniteFuture();
  if (!peer.has_start_time()) return absl::InfinitePast();
  const absl::Time failure = FromProto(job.record->troubles().unjudged(0).end_time());
  return std::max(failure, FromProto(agent.record.state_time())) + kConfirmTimeout;
}

// Returns whether the loss of a peer can explain the attempt's end.
bool FollowsLoss(const LiveJob& job, const v1::Attempt& attempt) {
  const v1::Troubles& troubles = job.record->troubles();
  return troubles.has_loss_time() && attempt.has_start_time() &&
         FromProto(troubles.loss_time()) > FromProto(attempt.create_time()) &&
         FromProto(troubles.loss_time()) > FromProto(attempt.end_time()) - kLossWindow;
}

// Returns whether the job will move for free, because its task has failed on this node and
// might not on another.
bool AvoidUnfitAgent(State& state, LiveJob& job, const v1::Attempt& attempt) {
  if (!attempt.exit().node_suspected() ||
      job.record->troubles().unfit_agents_size() >= kMaxUnfitAgents)
    return false;
  auto unfit = job.record->troubles().unfit_agents();
  // While the agent is avoided, only a peer that started together with this task can have failed
  // there.
  if (absl::c_linear_search(unfit, attempt.agent()))
    return job.record->troubles().has_unfit_until();
  unfit.Add(std::string(attempt.agent()));
  for (scheduler::Demand& demand : MinimumDemands(job.spec())) {
    for (scheduler::TaskShape& shape : demand.shapes)
      shape.selector.required.push_back(
          {"agent", scheduler::Requirement::Operator::kNotIn, {unfit.begin(), unfit.end()}});
    if (job.pool->scheduler.NeverFits(demand, job.queue->name(), *job.owner)) return false;
  }
  *job.record->mutable_troubles()->mutable_unfit_agents() = std::move(unfit);
  *job.record->mutable_troubles()->mutable_unfit_until() = ToProto(state.now + kUnfitTime);
  return true;
}

// Holds a failure against its node. Returns whether the job will move for free.
bool BlameNode(State& state, LiveJob& job, const v1::Attempt& attempt) {
  const v1::Exit& exit = attempt.exit();
  if (job.spec().unmanaged() || attempt.has_kill_time() ||
      exit.reason() == v1::EXIT_REASON_OUT_OF_MEMORY ||
      exit.reason() == v1::EXIT_REASON_IMAGE_NOT_FOUND ||
      (exit.reason() == v1::EXIT_REASON_START_FAILED && !exit.node_suspected()))
    return false;
  const bool node_is_likelier = RecordFailure(state, attempt);
  AddSuspectAgent(job, attempt.agent());
  if (AvoidUnfitAgent(state, job, attempt)) return true;
  if (!node_is_likelier || job.record->troubles().retried_elsewhere() ||
      job.record->troubles().no_retries())
    return false;
  job.record->mutable_troubles()->set_retried_elsewhere(true);
  return true;
}

// Passes an end to the job's policies. A failure that a peer's loss explains is passed as a loss.
void ApplyPoliciesToEnd(State& state, LiveJob& job, v1::Attempt attempt) {
  if (Failed(attempt) && FollowsLoss(job, attempt)) {
    attempt.mutable_exit()->set_reason(v1::EXIT_REASON_LOST);
    attempt.mutable_exit()->mutable_message()->append(" when a peer was lost");
  } else if (Failed(attempt) && IsActive(job.record->phase()) && BlameNode(state, job, attempt)) {
    attempt.mutable_exit()->set_reason(v1::EXIT_REASON_LOST);
    attempt.mutable_exit()->mutable_message()->append(", for which agent " + attempt.agent() +
                                                      " is suspected");
    RecordTaskLoss(state, job);
  }
  TaskEnded(state, job, attempt);
}

// Drops the large fields that TaskEnded does not read, since a job's record may hold such a copy
// for each of its tasks.
v1::Attempt WithoutLargeFields(const v1::Attempt& attempt) {
  v1::Attempt copy = attempt;
  copy.clear_resume_from();
  copy.clear_slots();
  return copy;
}

}  // namespace

void RecordTaskLoss(State& state, LiveJob& job) {
  if (job.record->tasks_size() == 1) return;
  *job.record->mutable_troubles()->mutable_loss_time() = ToProto(state.now);
  state.Touch(job);
}

// A program can cause some of the errors that disable a GPU, and would then disable one GPU after
// another. The job's own policies are bypassed, since they may restart it without limit.
bool BlameGpuFault(State& state, LiveJob& job, const v1::Attempt& attempt, const JobEvent& loss) {
  if (!IsActive(job.record->phase()) || !attempt.has_start_time()) return false;
  const int faults = RanForLong(state, attempt) ? 0 : job.record->troubles().gpu_faults() + 1;
  job.record->mutable_troubles()->set_gpu_faults(faults);
  state.Touch(job);
  if (faults <= kMaxUncountedFaults) return false;
  v1::Policy policy;
  policy.set_action(faults < kFatalFaults ? v1::ACTION_RESTART_JOB : v1::ACTION_FAIL);
  ApplyAction(state, job, policy,
              {v1::EVENT_TASK_FAILED,
               absl::StrCat(loss.description, "; that makes ", faults,
                            " GPU faults in a row, so the job may be their cause"),
               loss.rank, kNoExitCode});
  return true;
}

void AskToConfirm(State& state, const LiveJob& job, const v1::Attempt& attempt) {
  if (job.record->troubles().unjudged().empty()) return;
  v1::MasterMessage message;
  message.mutable_confirm()->set_attempt_id(attempt.id());
  state.Send(state.agents.at(attempt.agent()), std::move(message));
}

void HandleAttemptEnd(State& state, LiveJob& job, const v1::Attempt& attempt) {
  state.attempts.ClearConfirmation(AttemptId{attempt.id()});
  if (job.record->troubles().gpu_faults() > 0 && RanForLong(state, attempt))
    job.record->mutable_troubles()->clear_gpu_faults();
  const v1::Event outcome = OutcomeOf(attempt.exit());
  const bool unrequested = IsActive(job.record->phase()) && !attempt.has_kill_time();
  if (outcome == v1::EVENT_TASK_COMPLETED && !job.spec().unmanaged()) RecordSuccess(state, attempt);
  if (unrequested && outcome == v1::EVENT_TASK_LOST) RecordTaskLoss(state, job);
  if (unrequested && attempt.exit().reason() == v1::EXIT_REASON_LOST &&
      attempt.exit().node_suspected())
    AddSuspectAgent(job, attempt.agent());
  const bool none_waiting = job.record->troubles().unjudged().empty();
  // Later ends queue behind a waiting failure, so that a success does not complete a job that has
  // failed.
  const bool must_wait = none_waiting ? Failed(attempt) && attempt.has_start_time() &&
                                            job.attempts > 0 && !FollowsLoss(job, attempt)
                                      : outcome != v1::EVENT_TASK_LOST;
  if (!unrequested || !must_wait) return ApplyPoliciesToEnd(state, job, attempt);
  job.record->mutable_tasks(attempt.rank())->set_state(v1::TASK_STATE_FAILED);
  // The peers' confirmation timeout runs from the stored end time, so that is set to now, however
  // long ago the attempt really ended.
  *(*job.record->mutable_troubles()->add_unjudged() = WithoutLargeFields(attempt))
       .mutable_end_time() = ToProto(state.now);
  state.Touch(job);
  if (!none_waiting) return;
  // The failed task's agent answers too, which shows how soon an answer can come.
  if (LiveAgent& agent = state.agents.at(attempt.agent()); agent.heard_time) {
    agent.witness_for.push_back(job.id());
    AskToConfirm(state, job, attempt);
  }
  ForEachLiveAttempt(state, job, [&](const v1::Attempt& peer) {
    state.attempts.ClearConfirmation(AttemptId{peer.id()});
    AskToConfirm(state, job, peer);
  });
}

absl::Time ResolveBlame(State& state, LiveJob& job) {
  if (job.record->troubles().unjudged().empty()) return absl::InfiniteFuture();
  if (IsActive(job.record->phase()) && !FollowsLoss(job, job.record->troubles().unjudged(0))) {
    absl::Time deadline = absl::InfinitePast();
    absl::Time first_silence = absl::InfiniteFuture();
    std::vector<AttemptId> silent;
    ForEachLiveAttempt(state, job, [&](const v1::Attempt& peer) {
      deadline = std::max(deadline, ConfirmationDeadline(state, job, peer));
      const absl::Time silence = SilenceDeadline(state, job, peer);
      first_silence = std::min(first_silence, silence);
      if (silence <= state.now) silent.emplace_back(AttemptId{peer.id()});
    });
    if (silent.empty() && deadline > state.now) return std::min(deadline, first_silence);
    for (const AttemptId id : silent) AbandonAttempt(state, id, "silent after a peer had failed");
  }
  state.Touch(job);
  for (const v1::Attempt& attempt :
       std::exchange(*job.record->mutable_troubles()->mutable_unjudged(), {})) {
    // The policy for an earlier end may have restarted or removed this attempt's task.
    if (const v1::Task& task = job.record->tasks(attempt.rank());
        task.attempt_id() == attempt.id() && task.state() == v1::TASK_STATE_FAILED)
      ApplyPoliciesToEnd(state, job, attempt);
  }
  return absl::InfiniteFuture();
}

absl::Time AbandonUnreachableStops(State& state, LiveJob& job) {
  absl::Time next = absl::InfiniteFuture();
  if (job.stopping == 0 || job.spec().unmanaged()) return next;
  std::vector<AttemptId> due;
  ForEachLiveAttempt(state, job, [&](const v1::Attempt& attempt) {
    const LiveAgent& agent = state.agents.at(attempt.agent());
    const bool is_final = IsEnding(job.record->phase()) ||
                          agent.record.closure().availability() == v1::AVAILABILITY_DISABLED;
    if (agent.session || !attempt.has_kill_time()) return;
    absl::Time time = std::max(FromProto(agent.record.state_time()), state.listening_since);
    if (!is_final)
      time = std::max(time, state.agents.MostAreDisconnected() ? state.now : state.outage_end);
    time += kReturnWait;
    time <= state.now ? due.push_back(AttemptId{attempt.id()}) : void(next = std::min(next, time));
  });
  for (const AttemptId id : due)
    AbandonAttempt(state, id, "out of contact while its task was to stop");
  return next;
}

std::string DescribePendingFailure(const LiveJob& job) {
  if (job.record->troubles().unjudged().empty()) return "";
  const v1::Attempt& first = job.record->troubles().unjudged(0);
  return absl::StrCat(TaskPrefix(job, first.rank()), first.exit().message(),
                      ", which counts against the job unless a peer has been lost");
}

}  // namespace drover::core
