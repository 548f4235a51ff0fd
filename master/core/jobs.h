#pragma once

#include <string>

#include "master/core/lifecycle.h"
#include "master/core/state.h"

// A job's life: what happens to it, and what must follow from the phase that it is in.
namespace drover::core {

// A queued job with its tasks. The caller may add to its record.
LiveJob& CreateJob(State& state, SharedSpec& spec, const std::string& owner,
                   LiveExperiment* experiment);

// Takes a new or restored record into memory and into its pool's scheduler.
LiveJob& AdoptJob(State& state, v1::Job record, SharedSpec& spec, LiveExperiment* experiment);

// Moves the job along the lifecycle table.
void Advance(State& state, LiveJob& job, Trigger trigger, const std::string& reason);

struct Incident {
  v1::Event event;
  std::string description;
  // The task concerned, if there is one.
  std::optional<int> rank;
  int exit_code = 0;
};

// Applies the job's policy for an event.
void Raise(State& state, LiveJob& job, const Incident& incident);

// Updates a task whose attempt has ended, and raises the event that this is.
void TaskEnded(State& state, LiveJob& job, const v1::Attempt& attempt);

// Does what the job's phase and timers call for. A job that finishes leaves memory.
void Reconcile(State& state, LiveJob& job);

}  // namespace drover::core
