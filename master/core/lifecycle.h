#pragma once

#include "drover/v1/job.pb.h"

// The one state machine, for jobs and experiments alike, and the rules that drive it.
namespace drover::core {

enum class Trigger {
  kStart,
  kRestart,
  kPause,
  kResume,
  kComplete,
  kFail,
  kCancel,
  // No attempt is left.
  kDrained,
};

// The phase that follows. Where the trigger means nothing, that is `phase` itself.
v1::Phase Next(v1::Phase phase, Trigger trigger);

// Whether the phase is waiting for every attempt to stop.
bool IsDraining(v1::Phase phase);
// Whether tasks may start in it.
bool IsActive(v1::Phase phase);
// Whether the outcome is already decided.
bool IsEnding(v1::Phase phase);

// Restarting a task or a role leaves the job's phase alone, and is not covered here.
Trigger TriggerOf(v1::Action action);

// What the spec's policies, or else the defaults, do about an event. `role` is null for an
// event of the whole job. ACTION_UNSPECIFIED means nothing.
v1::Action ActionFor(const v1::JobSpec& spec, const v1::Role* role, v1::Event event, int exit_code);

}  // namespace drover::core
