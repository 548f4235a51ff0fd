#pragma once

#include <optional>
#include <string>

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

// Returns the phase after `trigger`, which is `phase` itself if the trigger does not apply to it.
v1::Phase Next(v1::Phase phase, Trigger trigger);

// Whether the phase is waiting for every attempt to stop.
bool IsDraining(v1::Phase phase);
// Whether tasks may start in this phase.
bool IsActive(v1::Phase phase);
// Whether the outcome is already decided.
bool IsEnding(v1::Phase phase);

// Returns the trigger for an action. Every kind of restart gives kRestart, but only a restart of
// the whole job should change its phase.
Trigger TriggerOf(v1::Action action);

// Returns EVENT_TASK_COMPLETED, EVENT_TASK_FAILED or EVENT_TASK_LOST. A task that something other
// than the master stopped, such as a shutdown, counts as lost.
v1::Event OutcomeOf(const v1::Exit& exit);

// Something that has happened to a job.
struct JobEvent {
  v1::Event event;
  std::string description;
  // The task concerned, if there is one.
  std::optional<int> rank;
  int exit_code = 0;
  // Whether that task ended within seconds of being placed.
  bool after_brief_run = false;
};

struct PolicyMatch {
  // The first match without a timeout, or else the default policy. Its action may be ACTION_IGNORE.
  v1::Policy immediate;
  // The first match with a timeout, if one precedes `immediate`.
  const v1::Policy* delayed = nullptr;
};
// Finds the policies for an event, trying the role's before the job's. `task` is null for an event
// of the whole job.
PolicyMatch MatchPolicy(const v1::JobSpec& spec, const v1::Task* task, const JobEvent& job_event);

}  // namespace drover::core
