#pragma once

#include <string>

#include "master/core/jobs/lifecycle.h"
#include "master/core/state.h"

// An experiment follows the same lifecycle as a job, with trials in the place of tasks.
namespace drover::core {

LiveExperiment& CreateExperiment(State& state, v1::ExperimentSpec spec, const std::string& owner,
                                 const References& waits_for);

// Adds a new or restored record to memory, without its trials.
LiveExperiment& AdoptExperiment(State& state, v1::Experiment record,
                                std::shared_ptr<const v1::ExperimentSpec> spec);

// Applies a trigger to the experiment's phase. Pause, resume and cancel also apply to its trials.
void Advance(State& state, LiveExperiment& experiment, Trigger trigger, const std::string& reason);

// Passes one entry of a trial's report to the searcher, and acts on its verdict.
void ObserveTrial(State& state, LiveJob& job, int64_t attempt, const v1::ReportEntry& entry);
// Tells the searcher and the experiment's record that the trial has finished.
void TrialFinished(State& state, LiveJob& job);
// Adds `change` to the experiment's counter for the trial's outcome: 1 to count it, -1 to undo
// that.
void CountTrialOutcome(v1::Experiment& record, const v1::Job& trial, int change);

LiveJob& CreateTrial(State& state, LiveExperiment& experiment, v1::Trial trial);
// Cancels a job at its own request. If it is a trial, its searcher may create a replacement.
void GiveUp(State& state, LiveJob& job, const std::string& reason);

// Creates the trials that are due. An experiment that finishes leaves memory.
void Reconcile(State& state, LiveExperiment& experiment);

}  // namespace drover::core
