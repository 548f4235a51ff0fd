#include "master/core/lifecycle.h"

#include <algorithm>
#include <array>

#include "common/reference.h"

namespace drover::core {
namespace {

constexpr v1::Phase kSame = v1::PHASE_UNSPECIFIED;
constexpr v1::Phase kQueued = v1::PHASE_QUEUED;
constexpr v1::Phase kRunning = v1::PHASE_RUNNING;
constexpr v1::Phase kRestarting = v1::PHASE_RESTARTING;
constexpr v1::Phase kPausing = v1::PHASE_PAUSING;
constexpr v1::Phase kPaused = v1::PHASE_PAUSED;
constexpr v1::Phase kCompleting = v1::PHASE_COMPLETING;
constexpr v1::Phase kCompleted = v1::PHASE_COMPLETED;
constexpr v1::Phase kFailing = v1::PHASE_FAILING;
constexpr v1::Phase kFailed = v1::PHASE_FAILED;
constexpr v1::Phase kCanceling = v1::PHASE_CANCELING;
constexpr v1::Phase kCanceled = v1::PHASE_CANCELED;

struct Row {
  v1::Phase phase;
  std::array<v1::Phase, 8> next;
};

// clang-format off
constexpr std::array<Row, 8> kTable = {{
  //             Start     Restart      Pause     Resume       Complete     Fail      Cancel      Drained
  {kQueued,     {kRunning, kSame,       kPausing, kSame,       kCompleting, kFailing, kCanceling, kSame}},
  {kRunning,    {kSame,    kRestarting, kPausing, kSame,       kCompleting, kFailing, kCanceling, kQueued}},
  {kRestarting, {kSame,    kSame,       kPausing, kSame,       kCompleting, kFailing, kCanceling, kQueued}},
  {kPausing,    {kSame,    kSame,       kSame,    kRestarting, kCompleting, kFailing, kCanceling, kPaused}},
  {kPaused,     {kSame,    kSame,       kSame,    kQueued,     kCompleting, kFailing, kCanceling, kSame}},
  {kCompleting, {kSame,    kSame,       kSame,    kSame,       kSame,       kSame,    kSame,      kCompleted}},
  {kFailing,    {kSame,    kSame,       kSame,    kSame,       kSame,       kSame,    kSame,      kFailed}},
  {kCanceling,  {kSame,    kSame,       kSame,    kSame,       kSame,       kSame,    kSame,      kCanceled}},
}};
// clang-format on

v1::Action FirstMatch(const google::protobuf::RepeatedPtrField<v1::Policy>& policies,
                      v1::Event event, int exit_code) {
  for (const v1::Policy& policy : policies) {
    const auto& codes = policy.exit_codes();
    if (policy.event() == event &&
        (codes.empty() || std::find(codes.begin(), codes.end(), exit_code) != codes.end())) {
      return policy.action();
    }
  }
  return v1::ACTION_UNSPECIFIED;
}

v1::Action DefaultAction(v1::RestartPolicy restart, v1::Event event) {
  switch (event) {
    case v1::EVENT_TASK_FAILED:
      return restart == v1::RESTART_POLICY_NEVER ? v1::ACTION_FAIL : v1::ACTION_RESTART_TASK;
    case v1::EVENT_TASK_COMPLETED:
      return restart == v1::RESTART_POLICY_ALWAYS ? v1::ACTION_RESTART_TASK
                                                  : v1::ACTION_UNSPECIFIED;
    case v1::EVENT_TASK_LOST:
    case v1::EVENT_EVICTED:
      return v1::ACTION_RESTART_JOB;
    case v1::EVENT_DEADLINE_PASSED:
      return v1::ACTION_FAIL;
    default:
      return v1::ACTION_UNSPECIFIED;
  }
}

}  // namespace

v1::Phase Next(v1::Phase phase, Trigger trigger) {
  const auto* row = std::ranges::find(kTable, phase, &Row::phase);
  const v1::Phase next = row == kTable.end() ? kSame : row->next.at(static_cast<size_t>(trigger));
  return next == kSame ? phase : next;
}

bool IsDraining(v1::Phase phase) {
  return !IsActive(phase) && Next(phase, Trigger::kDrained) != phase;
}

bool IsActive(v1::Phase phase) { return phase == kQueued || phase == kRunning; }

bool IsEnding(v1::Phase phase) { return IsFinished(Next(phase, Trigger::kDrained)); }

Trigger TriggerOf(v1::Action action) {
  switch (action) {
    case v1::ACTION_COMPLETE:
      return Trigger::kComplete;
    case v1::ACTION_FAIL:
      return Trigger::kFail;
    case v1::ACTION_PAUSE:
      return Trigger::kPause;
    case v1::ACTION_RESUME:
      return Trigger::kResume;
    case v1::ACTION_CANCEL:
      return Trigger::kCancel;
    default:
      return Trigger::kRestart;
  }
}

v1::Action ActionFor(const v1::JobSpec& spec, const v1::Role* role, v1::Event event,
                     int exit_code) {
  const v1::Role& concerned = role != nullptr ? *role : v1::Role::default_instance();
  v1::Action action = FirstMatch(concerned.policies(), event, exit_code);
  if (action == v1::ACTION_UNSPECIFIED) action = FirstMatch(spec.policies(), event, exit_code);
  return action == v1::ACTION_UNSPECIFIED ? DefaultAction(concerned.restart_policy(), event)
                                          : action;
}

}  // namespace drover::core
