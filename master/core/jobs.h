#pragma once

#include <string>

#include "master/core/lifecycle.h"
#include "master/core/state.h"

// A job's life: what happens to it, and what must follow from the phase that it is in.
namespace drover::core {

struct Home {
  std::string owner;
  std::string pool;
  std::string queue;
};

// A queued job with its tasks. The caller may add to its record.
LiveJob& CreateJob(State& state, SharedSpec& spec, const Home& home, LiveExperiment* experiment,
                   const References& waits_for);

// Takes a new or restored record into memory and into its pool's scheduler.
LiveJob& AdoptJob(State& state, v1::Job record, SharedSpec& spec, LiveExperiment* experiment);

// Puts a job that no scheduler knows into a queue.
void Enqueue(LiveJob& job, Pool& pool, const std::string& queue);

// Restarts a gang that cannot get a lost task back. It does not count against `max_restarts`.
void GiveBack(State& state, LiveJob& job);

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
