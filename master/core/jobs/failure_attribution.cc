#include "master/core/jobs/failure_attribution.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "master/core/jobs/attempts.h"
#include "master/core/jobs/policies.h"
#include "master/core/jobs/tasks.h"

namespace drover::core {
namespace {

// How long to wait for a connected agent to confirm an attempt. Kubernetes takes nearly a minute to
// notice a dead node.
constexpr absl::Duration kConfirmTimeout = absl::Minutes(2);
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
  for (const v1::Task& task : job.record.tasks()) {
    if (IsLive(task)) visit(state.attempts.at(AttemptId{task.attempt_id()}));
  }
}

// Returns when the master stops waiting for this peer's confirmation. A disconnected agent has no
// deadline here, since it will either reconnect or be declared lost.
absl::Time ConfirmationDeadline(const State& state, const LiveJob& job, const v1::Attempt& peer) {
  const LiveAgent& agent = state.agents.at(peer.agent());
  if (state.attempts.IsConfirmed(AttemptId{peer.id()})) return absl::InfinitePast();
  if (!agent.session) return absl::InfiniteFuture();
  if (!peer.has_start_time()) return absl::InfinitePast();
  const absl::Time failure = FromProto(job.record.troubles().unjudged(0).end_time());
  return std::max(failure, FromProto(agent.record.state_time())) + kConfirmTimeout;
}

// Returns whether the loss of a peer can explain the attempt's end.
bool FollowsLoss(const LiveJob& job, const v1::Attempt& attempt) {
  const v1::Troubles& troubles = job.record.troubles();
  return troubles.has_loss_time() && attempt.has_start_time() &&
         FromProto(troubles.loss_time()) > FromProto(attempt.create_time()) &&
         FromProto(troubles.loss_time()) > FromProto(attempt.end_time()) - kLossWindow;
}

// Passes an end to the job's policies. A failure that a peer's loss explains is passed as a loss.
void ApplyPoliciesToEnd(State& state, LiveJob& job, v1::Attempt attempt) {
  if (Failed(attempt) && FollowsLoss(job, attempt)) {
    attempt.mutable_exit()->set_reason(v1::EXIT_REASON_LOST);
    attempt.mutable_exit()->mutable_message()->append(" when a peer was lost");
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
  if (job.record.tasks_size() == 1) return;
  *job.record.mutable_troubles()->mutable_loss_time() = ToProto(state.now);
  state.Touch(job);
}

// A program can cause some of the errors that disable a GPU, and would then disable one GPU after
// another. The job's own policies are bypassed, since they may restart it without limit.
bool BlameGpuFault(State& state, LiveJob& job, const v1::Attempt& attempt, const JobEvent& loss) {
  if (!IsActive(job.record.phase()) || !attempt.has_start_time()) return false;
  const int faults = RanForLong(state, attempt) ? 0 : job.record.troubles().gpu_faults() + 1;
  job.record.mutable_troubles()->set_gpu_faults(faults);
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
  if (job.record.troubles().unjudged().empty()) return;
  v1::MasterMessage message;
  message.mutable_confirm()->set_attempt_id(attempt.id());
  state.Send(state.agents.at(attempt.agent()), std::move(message));
}

void HandleAttemptEnd(State& state, LiveJob& job, const v1::Attempt& attempt) {
  state.attempts.ClearConfirmation(AttemptId{attempt.id()});
  if (job.record.troubles().gpu_faults() > 0 && RanForLong(state, attempt))
    job.record.mutable_troubles()->clear_gpu_faults();
  const v1::Event outcome = OutcomeOf(attempt.exit());
  const bool unrequested = IsActive(job.record.phase()) && !attempt.has_kill_time();
  if (unrequested && outcome == v1::EVENT_TASK_LOST) RecordTaskLoss(state, job);
  const bool none_waiting = job.record.troubles().unjudged().empty();
  // Later ends queue behind a waiting failure, so that a success does not complete a job that has
  // failed.
  const bool must_wait = none_waiting ? Failed(attempt) && attempt.has_start_time() &&
                                            job.attempts > 0 && !FollowsLoss(job, attempt)
                                      : outcome != v1::EVENT_TASK_LOST;
  if (!unrequested || !must_wait) return ApplyPoliciesToEnd(state, job, attempt);
  job.record.mutable_tasks(attempt.rank())->set_state(v1::TASK_STATE_FAILED);
  // The peers' confirmation timeout runs from the stored end time, so that is set to now, however
  // long ago the attempt really ended.
  *(*job.record.mutable_troubles()->add_unjudged() = WithoutLargeFields(attempt))
       .mutable_end_time() = ToProto(state.now);
  state.Touch(job);
  if (!none_waiting) return;
  ForEachLiveAttempt(state, job, [&](const v1::Attempt& peer) {
    state.attempts.ClearConfirmation(AttemptId{peer.id()});
    AskToConfirm(state, job, peer);
  });
}

absl::Time ResolveBlame(State& state, LiveJob& job) {
  if (job.record.troubles().unjudged().empty()) return absl::InfiniteFuture();
  if (IsActive(job.record.phase()) && !FollowsLoss(job, job.record.troubles().unjudged(0))) {
    absl::Time deadline = absl::InfinitePast();
    ForEachLiveAttempt(state, job, [&](const v1::Attempt& peer) {
      deadline = std::max(deadline, ConfirmationDeadline(state, job, peer));
    });
    if (deadline > state.now) return deadline;
  }
  state.Touch(job);
  for (const v1::Attempt& attempt :
       std::exchange(*job.record.mutable_troubles()->mutable_unjudged(), {})) {
    // The policy for an earlier end may have restarted or removed this attempt's task.
    if (const v1::Task& task = job.record.tasks(attempt.rank());
        task.attempt_id() == attempt.id() && task.state() == v1::TASK_STATE_FAILED)
      ApplyPoliciesToEnd(state, job, attempt);
  }
  return absl::InfiniteFuture();
}

std::string DescribePendingFailure(const LiveJob& job) {
  if (job.record.troubles().unjudged().empty()) return "";
  const v1::Attempt& first = job.record.troubles().unjudged(0);
  return absl::StrCat(TaskPrefix(job, first.rank()), first.exit().message(),
                      ", which counts against the job unless a peer has been lost");
}

}  // namespace drover::core
